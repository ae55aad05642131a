"""The faults that are worth trying, given what a plain run did, and how many it can bear."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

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
    QuietQueueWait,
    Reorder,
    ShortBatch,
    SlowCall,
    Throttle,
)
from esm_constructs.runtime.scripting import why_not
from esm_constructs.runtime.wiring import Wiring

MOST_FAULTS = 4


@dataclass(frozen=True)
class _Target:
    running: Running
    name: str
    records: list[int]
    calls: int
    """The most AWS calls that one invocation made."""
    largest_batch: int

    def faults(self) -> list[st.SearchStrategy[Fault]]:
        """The plainest first, for that is the way Hypothesis shrinks."""
        mapping, one = self.running.model, st.sampled_from(self.records)
        timeout_s = self.running.pool.timeout_ms / 1000
        aim = {"record": one | st.none(), "attempt": st.sampled_from([1, 1, 1, 2])}
        side = aim | {"when": st.sampled_from(["after", "before"])}
        call = st.sampled_from(range(1, self.calls + 1)) if self.calls else st.none()
        waits = st.sampled_from([1, mapping.window_ms // 1000 + 5, 120])
        kinds: list[tuple[type[Fault], dict[str, Any], object]] = [
            (LostAck, aim, True),
            (Duplicate, aim | {"after_s": st.just(0) | waits}, True),
            (Reorder, {"record": one, "by_s": waits}, len(self.records) > 1),
            (Crash, side | {"call": call}, self.calls),
            (Crash, side | {"call": call}, self.calls > 1),  # It has the most places to try.
            (ColdStart, {"record": aim["record"]}, True),
            (ShortBatch, {"size": st.sampled_from(range(1, max(self.largest_batch, 2)))}, True),
            (
                SlowCall,
                side | {"call": call, "seconds": st.sampled_from([None, timeout_s / 2])},
                True,
            ),
            (Throttle, aim | {"times": st.sampled_from([1, 2, 3, 4])}, True),
            (QuietQueueWait, {}, True),
        ]
        return [
            st.fixed_dictionaries(settings).map(lambda drawn, kind=kind: kind(self.name, **drawn))  # type: ignore[misc]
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

    def strategy(self) -> st.SearchStrategy[tuple[Fault, ...]]:
        each = [kind for target in self._targets.values() for kind in target.faults()]
        turns = st.sampled_from(range(1, 100)).map(Interleave)
        fault = st.sampled_from([*each, *[turns] * len(self._targets)]).flatmap(lambda kind: kind)
        return st.lists(fault, min_size=1, max_size=MOST_FAULTS).map(self._bearable)

    def _bearable(self, drawn: list[Fault]) -> tuple[Fault, ...]:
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
