"""How far each mapping has got in a source that keeps no position for its readers."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from esm_constructs.errors import InvalidInput

VERSION = 1


class Checkpoint:
    """One file. `positions` are by shard, and `since_ms` is where the others start."""

    def __init__(self, path: Path | None, since_ms: int) -> None:
        self._path, self.since_ms = path, since_ms
        self.positions: dict[str, Any] = {}
        if path is None or not path.exists():
            self._write()
            return
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] != VERSION:
                raise ValueError(f"its version is {saved['version']!r:.20}")
            self.since_ms, self.positions = int(saved["since_ms"]), dict(saved["positions"])
        except (OSError, LookupError, TypeError, ValueError) as error:
            raise InvalidInput(
                f"The checkpoint {path} cannot be read: {error}. Delete it, to start again from "
                "the starting position."
            ) from None

    def advance(self, positions: dict[str, Any]) -> None:
        if (merged := self.positions | positions) != self.positions:
            self.positions = merged
            self._write()

    def clear(self) -> None:
        self.positions = {}
        self._write()

    def _write(self) -> None:
        if self._path is None:
            return
        saved = {"version": VERSION, "since_ms": self.since_ms, "positions": self.positions}
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            (draft := self._path.with_suffix(".new")).write_text(json.dumps(saved))
            draft.replace(self._path)  # So that a kill leaves the old one or the new, whole.
        except OSError as error:
            raise InvalidInput(f"{self._path} cannot be written: {error.strerror}.") from None


class Checkpoints:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def open(self, mapping: str, identity: object, since_ms: int) -> Checkpoint:
        """A source that is made anew has a new `identity`, and so no checkpoint."""
        digest = hashlib.sha256(repr((mapping, identity)).encode()).hexdigest()[:12]
        name = f"{re.sub('[^A-Za-z0-9]+', '-', mapping)[:80]}-{digest}.json"
        return Checkpoint(self._folder / name if self._folder else None, since_ms)
