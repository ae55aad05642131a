"""What `esm run --send` does with each sample."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from esm_constructs.cli.samples import Sample, read_samples
from esm_constructs.errors import InvalidInput, ServiceError, UnknownName, did_you_mean
from esm_constructs.runtime import Collection, Queue, Record, Runtime, lookup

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
        seen: set[object] = set()
        for name, samples in self._loads:
            send = self._way_into(runtime, name)
            for sample in samples:
                self._sent += 1
                try:
                    record = send(sample)
                except (ServiceError, ClientError, TypeError) as error:
                    raise InvalidInput(f"{sample.where}: {error}") from None
                if isinstance(record, Record) and record in seen:
                    self.duplicates.append((sample.where, record))
                seen.add(record)
        for option in sorted(self._unused):
            if getattr(self._options, option) is not None:
                flag = option.replace("_", "-")
                raise InvalidInput(f"--{flag} applies to nothing that --send names. Leave it out.")

    def _way_into(self, runtime: Runtime, name: str) -> Callable[[Sample], object]:
        """How to send to whichever source has this name."""
        database, _, collection = name.partition(".")
        kinds: list[tuple[Callable[[str], Any], Callable[[Any, Sample], object]]] = [
            (runtime.queue, self._to_queue),
            (runtime.stream, lambda to, s: to.put(s.body, partition_key=self._key(s) or "default")),
            (runtime.table, _to_table),
            (runtime.kafka_topic, lambda to, s: to.produce(s.body, key=self._key(s))),
            (runtime.broker_queue, lambda to, sample: to.publish(sample.body)),
        ]
        if collection:
            kinds.append((lambda _: runtime.collection(database, collection), _to_collection))
        for find, send in kinds:
            try:
                return partial(send, find(name))
            except UnknownName as error:
                if not str(error).startswith("There is no"):
                    raise
        every = lookup.source_names(runtime._wiring)
        listing = ", ".join(every[:20]) + ", ..." * (len(every) > 20)
        raise UnknownName(
            f"There is no source named {name!r}.{did_you_mean(name, every)} "
            + (f"The sources are: {listing}." if every else "The template has none.")
        )

    def _key(self, sample: Sample) -> str | None:
        return self._field(sample, "group_by") or self._option("group_id")

    def _to_queue(self, queue: Queue, sample: Sample) -> Record:
        store = queue._store
        if not store.fifo:
            return queue.send(sample.body)
        if (group := self._key(sample)) is None:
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


def _as_object(sample: Sample, **parsers: Any) -> Any:
    if not isinstance(sample.value, dict):
        raise InvalidInput(f"{sample.where}: a table or a collection takes only JSON objects.")
    return json.loads(sample.source, **parsers)


def _to_table(table: Any, sample: Sample) -> None:
    table.put_item(Item=_as_object(sample, parse_float=Decimal))


def _to_collection(collection: Collection, sample: Sample) -> Record:
    return collection.insert_one(_as_object(sample))
