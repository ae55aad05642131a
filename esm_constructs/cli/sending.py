"""What `esm run --send` does with each sample."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import Any

from esm_constructs.cli.samples import Sample, read_samples
from esm_constructs.errors import InvalidInput, ServiceError, did_you_mean
from esm_constructs.runtime import Queue, Record, Runtime

_NO_GROUP = "Give --group-by FIELD, or --group-id ID for one group"


class Sender:
    def __init__(self, options: Namespace) -> None:
        """Reads the files, so that a bad one is refused before the app is synthesized."""
        if not options.send:
            raise InvalidInput("There is nothing to send. Give --send NAME=FILE.")
        if options.group_by and options.group_id:
            raise InvalidInput("--group-by and --group-id both name the group. Give one.")
        self._options = options
        self._loads = [(name, read_samples(file)) for name, file in options.send]
        self._unused = {"group_by", "group_id", "deduplicate_by"}
        self._sent = 0
        self.duplicates: list[tuple[str, Record]] = []
        """Where each sample was that a FIFO queue dropped, and the record that it repeats."""

    def send(self, runtime: Runtime) -> None:
        seen: set[Record] = set()
        for name, samples in self._loads:
            queue = runtime.queue(name)
            for sample in samples:
                self._sent += 1
                try:
                    record = self._to_queue(queue, sample)
                except ServiceError as error:
                    raise InvalidInput(f"{sample.where}: {error}") from None
                if record in seen:
                    self.duplicates.append((sample.where, record))
                seen.add(record)
        for option in sorted(self._unused):
            if getattr(self._options, option) is not None:
                flag = option.replace("_", "-")
                raise InvalidInput(f"--{flag} applies to nothing that --send names. Leave it out.")

    def _to_queue(self, queue: Queue, sample: Sample) -> Record:
        store = queue._store
        if not store.fifo:
            return queue.send(sample.body)
        group = self._field(sample, "group_by") or self._option("group_id")
        if group is None:
            raise InvalidInput(f"{store.title} is FIFO, so a message needs a group. {_NO_GROUP}.")
        unique = None if store.deduplicates_content else str(self._sent)
        key = self._field(sample, "deduplicate_by") or unique
        return queue.send(sample.body, group_id=group, deduplication_id=key)

    def _option(self, name: str) -> str | None:
        self._unused.discard(name)
        value: str | None = getattr(self._options, name)
        return value

    def _field(self, sample: Sample, option: str) -> str | None:
        """The value at the dotted path that a flag gives, as text."""
        if (path := self._option(option)) is None:
            return None
        value: Any = sample.value
        for key in path.split("."):
            fields = value if isinstance(value, dict) else {}
            if (value := fields.get(key)) in (None, ""):
                raise InvalidInput(
                    f"{sample.where}: the record has no value for {path}, which "
                    f"--{option.replace('_', '-')} names.{did_you_mean(key, fields.keys() - {key})}"
                )
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
