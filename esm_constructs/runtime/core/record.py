"""A record that a source has accepted, and what became of it."""

from __future__ import annotations

from typing import Any, Literal

Fate = Literal["pending", "processed", "filtered", "dead-lettered", "discarded", "expired"]


class Record:
    """A live view of one record: its attributes change as the runtime runs."""

    __slots__ = ("_fate", "_generation", "_settled_ms", "body", "id", "receives")

    id: str
    """What a partial response would list: a message id, or a sequence number. For Kafka,
    `<topic>-<partition>:<offset>`."""
    body: Any
    """Text or bytes, as it was sent. For a change to a table or a collection, a dict."""
    receives: int
    """How many times it has been handed out."""
    _fate: Fate
    _settled_ms: int
    _generation: int
    """0 if a test sent it. If a handler did, one more than the records it was handling."""

    @property
    def source(self) -> str:
        """The name of the queue or stream that holds it."""
        raise NotImplementedError

    @property
    def fate(self) -> Fate:
        return self._fate

    @property
    def settled_s(self) -> float | None:
        """When it met its fate, in virtual seconds. None while it is pending."""
        return None if self.fate == "pending" else self._settled_ms / 1000

    def __repr__(self) -> str:
        whole = self.body if isinstance(self.body, str | bytes) else str(self.body)
        body = repr(whole[:60]) + ("..." if len(whole) > 60 else "")
        return f"<Record {self.id} {self.fate} receives={self.receives} body={body}>"


Delivery = tuple[Record, int]
"""A record, and which receive of it this is."""
