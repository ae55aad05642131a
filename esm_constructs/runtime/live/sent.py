"""What a test sends to a real source is matched with what is then read, by a key that both know."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

from esm_constructs.runtime.core.recent import Recent
from esm_constructs.runtime.core.record import Fate, Record

_KEPT = 100_000


class Sent(Record):
    """A record on its way through a real source. Once a mapping has read it, it is that record."""

    __slots__ = ("_found", "_index")

    def __init__(self, found: list[Record], index: int, id: str, body: object) -> None:
        self._found, self._index, self.id, self.body = found, index, id, body

    @property
    def _read(self) -> Record | None:
        return self._found[self._index] if self._index < len(self._found) else None

    @property
    def fate(self) -> Fate:
        return self._read.fate if self._read else "pending"

    def explain(self) -> str:
        return self._read.explain() if self._read else f"No mapping has read {self.id} yet."

    def __getattr__(self, name: str) -> Any:
        if self._read is None and name == "receives":
            return 0
        return getattr(self._read, name)


class Matcher:
    def __init__(self) -> None:
        self.is_wanted = False
        """Until a test has sent something, nothing is kept."""
        self._seen: dict[Hashable, list[Record]] = Recent(_KEPT)
        self._expected: Counter[Hashable] = Counter()

    def sent(self, key: Hashable, id: str, body: object, *, repeats: bool) -> Sent:
        """With `repeats`, each use of a key stands for a further record."""
        index = self._expected[key]
        if repeats:
            self._expected[key] += 1
        return Sent(self._seen.setdefault(key, []), index, id, body)

    def saw(self, key: Hashable, record: Record) -> None:
        if self.is_wanted:
            self._seen.setdefault(key, []).append(record)
