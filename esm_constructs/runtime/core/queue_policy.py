"""The poller for a queue: hide a batch, acknowledge what succeeded, let the rest come back.

A *lane* is one loop of gathering a batch and invoking the function with it. Lanes are filled one at
a time, so there is one batcher, and a count of the batches in hand. The poller never retries a
failed batch itself: limits on redelivery, and dead-lettering, belong to the queue.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from esm_constructs.errors import NeverIdle
from esm_constructs.runtime.core.batcher import Batch, Batcher, Taken
from esm_constructs.runtime.core.invocation import Invocation, Invoker, Route
from esm_constructs.runtime.core.lanes import Lanes
from esm_constructs.runtime.core.record import Delivery, Fate, Record
from esm_constructs.runtime.core.response import (
    FAILURES,
    MalformedResponse,
    listed_failures,
    reports_failures,
)
from esm_constructs.runtime.core.scheduler import Alarm, Scheduler
from esm_constructs.runtime.core.trace import Trace

FIRST_THROTTLE_WAIT_MS = 1_000


class QueueSource(Protocol):
    """A queue, as one mapping reads it."""

    @property
    def lease_ms(self) -> int:
        """How long a record stays hidden after it is read."""

    @property
    def endless(self) -> str | None:
        """If nothing limits redelivery, why not, and what would."""

    def watch(self, wake: Callable[[], None]) -> None:
        """Call `wake` whenever there may be more to read, or sooner than was thought."""

    def take(self, count: int, room: int) -> Taken: ...

    def acknowledge(self, deliveries: list[Delivery], fate: Fate) -> list[Record]:
        """Remove these. Returns the records that stay, because their lease had run out."""

    def has_backlog(self) -> bool: ...

    def next_change_ms(self) -> int | None:
        """When a hidden record next comes into view."""

    def ordered_by(self, record: Record) -> str | None:
        """The group within which the source keeps `record` in order, if it does."""


class QueuePoller:
    def __init__(
        self,
        scheduler: Scheduler,
        trace: Trace,
        source: QueueSource,
        function: Invoker,
        route: Route,
        batcher: Batcher,
        lanes: Lanes,
        *,
        partial_responses: bool,
    ) -> None:
        self._scheduler, self._trace = scheduler, trace
        self._source, self._function, self._route = source, function, route
        self._batcher, self._lanes = batcher, lanes
        self._partial_responses = partial_responses
        self._busy = 0
        self._alarm = Alarm(scheduler, self._poll)
        source.watch(self._alarm.set_now)

    def _poll(self) -> None:
        now_ms, lanes, batcher = self._scheduler.now_ms, self._lanes, self._batcher
        lanes.advance(now_ms)
        while self._busy < lanes.count or batcher.gathering:
            if (batch := batcher.gather(now_ms, self._source.take)) is None:
                break
            self._busy += 1
            self._invoke(batch, FIRST_THROTTLE_WAIT_MS)
        backlog = self._busy >= lanes.count and self._source.has_backlog()
        times = [
            batcher.due_ms,
            lanes.aim(now_ms, self._busy, backlog),
            None if backlog else self._source.next_change_ms(),
        ]
        self._alarm.set(min((time for time in times if time is not None), default=None))

    def _invoke(self, batch: Batch, wait_ms: int) -> None:
        if self._function.invoke(Invocation(self._route, batch), self._settle):
            return
        now_ms = self._scheduler.now_ms
        self._lanes.back_off(now_ms)
        why = f"{self._route.function} has no reserved concurrency free"
        self._trace.note(self._route.mapping, "throttled", f"{why}; the batch waits")
        lease_ends_ms = batch.opened_ms + self._source.lease_ms
        if now_ms + wait_ms < lease_ends_ms:
            self._scheduler.at(now_ms + wait_ms, lambda: self._invoke(batch, wait_ms * 2))
        else:
            self._scheduler.at(lease_ends_ms, self._free_lane)
            self._check_for_an_end(batch.deliveries, f"It is throttled: {why}.")

    def _free_lane(self) -> None:
        self._busy -= 1
        self._batcher.open_window(self._scheduler.now_ms)
        self._alarm.set_now()

    def _settle(self, invocation: Invocation) -> None:
        deliveries = invocation._batch.deliveries
        if failed := self._failures(invocation):
            self._check_order(deliveries, failed)
            self._check_for_an_end(
                [delivery for delivery in deliveries if delivery[0].id in failed],
                _last_words(invocation),
                at_once=invocation._stalled,
            )
            deliveries = [delivery for delivery in deliveries if delivery[0].id not in failed]
        if late := self._source.acknowledge(deliveries, "processed"):
            self._trace.note(
                self._route.mapping,
                "visibility-expired",
                f"{self._route.function} handled {late[0].id}, but its visibility timeout ran "
                "out first, so it is delivered again. Raise the visibility timeout.",
            )
        if invocation.error and not self._partial_responses:
            self._lanes.back_off(self._scheduler.now_ms)
        else:
            self._lanes.recover()
        self._free_lane()

    def _failures(self, invocation: Invocation) -> set[str]:
        """The ids of the records that failed. Completes the invocation's outcome."""
        route = self._route
        if invocation.error:
            return {record.id for record in invocation.records}
        if invocation.response is None:
            return set()
        if not self._partial_responses:
            if reports_failures(invocation.response):
                self._trace.note(
                    route.mapping,
                    "failures-ignored",
                    f"{route.function} returned {FAILURES}, but the mapping does not have "
                    "ReportBatchItemFailures, so the failed records were deleted with the rest. "
                    "Set report_batch_item_failures=True.",
                )
            return set()
        everything = {record.id for record in invocation.records}
        try:
            failed = listed_failures(invocation.response, everything)
        except MalformedResponse as why:
            invocation.outcome = "error"
            self._trace.note(
                route.mapping,
                "malformed-response",
                f"{route.function} failed its whole batch, because {why}. Return "
                f'{{"{FAILURES}": [{{"itemIdentifier": id}}, ...]}}.',
            )
            return everything
        if failed:
            invocation.outcome = "partial"
        return failed

    def _check_order(self, deliveries: list[Delivery], failed: set[str]) -> None:
        first_failed: dict[str, Record] = {}
        for record, _ in deliveries:
            if (group := self._source.ordered_by(record)) is None:
                continue
            if record.id in failed:
                first_failed.setdefault(group, record)
            elif group in first_failed:
                self._trace.note(
                    self._route.mapping,
                    "order-broken",
                    f"{self._route.function} reported {first_failed[group].id} as failed but not "
                    f"{record.id}, which follows it in group {group!r} and is now deleted. Stop "
                    "at a group's first failure, and report the rest of that group too.",
                )
                return

    def _check_for_an_end(self, failed: list[Delivery], how: str, at_once: bool = False) -> None:
        if (endless := self._source.endless) is None:
            return
        for record, receives in failed:
            if record.fate == "pending" and (at_once or self._trace.is_hopeless(record, receives)):
                self._trace.stop(
                    NeverIdle(
                        f"{self._route.mapping} would never be idle: {record!r} has failed on "
                        f"every delivery, and {endless} To watch the retries instead, use "
                        f"run_for(seconds).\n\n{how}"
                    )
                )
                return


def _last_words(invocation: Invocation) -> str:
    if error := invocation.error:
        return f"The last call of {invocation.function} ended:\n{error.traceback or error}"
    return f"The last call of {invocation.function} returned {invocation.response!r:.300}"
