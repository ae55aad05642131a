"""One message in one queue."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from esm_constructs.runtime.core.record import Fate, Record
from esm_constructs.runtime.core.scheduler import EPOCH_MS

if TYPE_CHECKING:
    from esm_constructs.runtime.sources.sqs.attributes import Attributes
    from esm_constructs.runtime.sources.sqs.store import Store

VISIBLE, DELAYED, IN_FLIGHT, GONE = range(4)
SENDER_ID = "AIDALOCALSENDER000000"


class Message(Record):
    __slots__ = (
        "attributes",
        "event_bytes",
        "expires_ms",
        "first_received_ms",
        "group_id",
        "received_ms",
        "state",
        "store",
        "system",
        "visible_ms",
    )

    store: Store
    state: int
    first_received_ms: int | None
    received_ms: int
    visible_ms: int
    expires_ms: int
    group_id: str | None
    attributes: Attributes | None
    system: dict[str, str] | None
    """The system attributes that not every message has."""
    event_bytes: int
    """What it adds to an event, beyond what an empty message would."""

    @property
    def _home(self) -> Store:
        return self.store

    @property
    def fate(self) -> Fate:
        self.store.expire(self)
        return self._fate

    def system_attributes(self, receives: int) -> dict[str, str]:
        attributes = {
            "ApproximateReceiveCount": str(receives),
            "SentTimestamp": str(EPOCH_MS + self._sent_ms),
            "SenderId": SENDER_ID,
            "ApproximateFirstReceiveTimestamp": str(EPOCH_MS + (self.first_received_ms or 0)),
        }
        return attributes | self.system if self.system else attributes


def md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
