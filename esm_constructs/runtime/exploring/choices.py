"""The faults that are worth trying, given what a plain run did, and how many it can bear."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product
from typing import Any, NamedTuple

from hypothesis import strategies as st

from esm_constructs.model import limits
from esm_constructs.model.source import Source
from esm_constructs.runtime.aws.mappings import Running
from esm_constructs.runtime.core.log_policy import LogPoller
from esm_constructs.runtime.core.queue_policy import FIRST_THROTTLE_WAIT_MS
from esm_constructs.runtime.faults import (
    ColdStart,
    Crash,
    Duplicate,
    Fault,
    Interleave,
    LostAck,
    OnRecord,
    QuietQueueWait,
    Reorder,
    ShortBatch,
    SlowCall,
    Throttle,
)
from esm_constructs.runtime.scripting import why_not
from esm_constructs.runtime.wiring import Wiring

MOST_FAULTS = 4
_NARROWINGS = 10

Faults = tuple[Fault, ...]


_Settings = dict[str, Sequence[Any]]


class _Kind(NamedTuple):
    make: Callable[..., Fault]
    settings: _Settings
    """The values worth trying, the plainest first."""
    share: int = 1

    def drawn(self) -> st.SearchStrategy[Fault]:
        each = {name: st.sampled_from(values) for name, values in self.settings.items()}
        return st.fixed_dictionaries(each).map(lambda drawn: self.make(**drawn))

    def alone(self) -> Iterator[Fault]:
        """Each that can strike with no other's help. Those aimed at every record cover the most."""
        settings = {name: values for name, values in self.settings.items() if name != "attempt"}
        if "record" in settings:
            settings = {"record": sorted(settings.pop("record"), key=bool), **settings}
        for values in product(*settings.values()):
            yield self.make(**dict(zip(settings, values, strict=True)))


@dataclass(frozen=True)
class _Target:
    running: Running
    name: str
    records: list[int]
    calls: int
    """The most AWS calls that one invocation made."""
    largest_batch: int

    def kinds(self) -> list[_Kind]:
        mapping, half_s = self.running.model, self.running.pool.timeout_ms / 2000
        aim: _Settings = {"record": [*self.records, None], "attempt": [1, 2]}
        calls = range(1, self.calls + 1) or [None]
        point = aim | {"call": calls, "when": ["after", "before"]}
        waits = [1, mapping.window_ms // 1000 + 5, 120]
        kinds: list[tuple[Any, _Settings, object]] = [
            (LostAck, aim, True),
            (Duplicate, aim | {"after_s": [0, *waits]}, True),
            (Crash, point, self.calls),
            (Reorder, {"record": self.records, "by_s": waits}, len(self.records) > 1),
            (ColdStart, {"record": aim["record"]}, True),
            (ShortBatch, {"size": range(1, self.largest_batch)}, self.largest_batch > 1),
            (SlowCall, point | {"seconds": [None, half_s]}, True),
            (Throttle, aim | {"times": [1, 2, 3, 4]}, True),
            (QuietQueueWait, {}, True),
        ]
        return [
            _Kind(partial(kind, self.name), settings, 4 if kind is Crash else 1)
            for kind, settings, useful in kinds
            if useful and not why_not(kind, mapping)
        ]

    @property
    def spare_tries(self) -> float:
        poller, source = self.running.poller, self.running.source
        if isinstance(poller, LogPoller):
            return math.inf if poller.max_retries == limits.UNLIMITED else poller.max_retries
        if source.dead_letters is None:
            return math.inf
        is_sqs = self.running.model.source & Source.SQS
        return int(source.model.max_receives if is_sqs else limits.ACTIVEMQ_DELIVERIES) - 1

    @property
    def spare_ms(self) -> float:
        """How long a batch can wait, and still be handled before its visibility timeout ends."""
        mapping = self.running.model
        if not mapping.source & Source.SQS:
            return math.inf
        visibility_ms: int = self.running.source.visibility_ms
        return visibility_ms - mapping.window_ms - self.running.pool.timeout_ms


class Choices:
    def __init__(self, wiring: Wiring) -> None:
        mappings = list(wiring.mappings.declared)
        uses = Counter(name for each in mappings for name in {each.title, each.source.title})
        self._targets: dict[str, _Target] = {}
        for running in mappings:
            calls = [c for c in wiring.trace.invocations if c._route.counts is running.counts]
            if numbers := sorted({record.number for call in calls for record in call.records}):
                name = running.source.title if uses[running.source.title] == 1 else running.title
                sizes = [(len(call.aws_calls), len(call.records)) for call in calls]
                self._targets[name] = _Target(running, name, numbers, *map(max, *sizes, (0, 0)))

    def __bool__(self) -> bool:
        return bool(self._targets)

    def _kinds(self) -> list[_Kind]:
        turns = _Kind(Interleave, {"seed": range(1, 100)})
        return [*(kind for target in self._targets.values() for kind in target.kinds()), turns]

    def singles(self) -> Iterator[Faults]:
        """Lone faults, from each kind in turn. Crashes have the most places to try."""
        streams = [(kind.alone(), kind.share) for kind in self._kinds()]
        while turn := [fault for stream, share in streams for fault in islice(stream, share)]:
            yield from filter(None, (self._bearable([fault]) for fault in turn))

    def combinations(self) -> st.SearchStrategy[Faults]:
        fault = st.one_of([kind.drawn() for kind in self._kinds()])
        return st.lists(fault, min_size=2, max_size=MOST_FAULTS).map(self._bearable)

    def plainer(self, faults: Faults) -> Iterator[Faults]:
        """With one fault fewer, or with one aimed at a single record."""
        for index in range(len(faults)):
            yield faults[:index] + faults[index + 1 :]
        for index, fault in enumerate(faults):
            if isinstance(fault, OnRecord) and fault.record is None:
                for number in self._targets[fault.source].records[:_NARROWINGS]:
                    yield (*faults[:index], replace(fault, record=number), *faults[index + 1 :])

    def _bearable(self, drawn: list[Fault]) -> Faults:
        """Without those that would use up a record's tries, or let a FIFO group overtake itself."""
        kept: list[Fault] = []
        tries: Counter[str] = Counter()
        waited: Counter[str] = Counter()
        for fault in dict.fromkeys(drawn):
            if target := self._targets.get(name := vars(fault).get("source", "")):
                wait_ms = waited[name] + _wait_ms(fault)
                overruns = bool(_wait_ms(fault)) and wait_ms > target.spare_ms
                on_a_log = isinstance(target.running.poller, LogPoller)
                costly = (Crash, SlowCall) if on_a_log else (Crash, SlowCall, LostAck)
                used = tries[name] + (overruns or isinstance(fault, costly))
                in_order = target.running.model.source == Source.SQS_FIFO
                if used > target.spare_tries or (overruns and in_order):
                    continue
                tries[name], waited[name] = used, wait_ms
            kept.append(fault)
        return tuple(kept)


def _wait_ms(fault: Fault) -> int:
    if isinstance(fault, Throttle):
        return (FIRST_THROTTLE_WAIT_MS << fault.times) - FIRST_THROTTLE_WAIT_MS
    return limits.LONG_POLL.high * 1000 if isinstance(fault, QuietQueueWait) else 0
