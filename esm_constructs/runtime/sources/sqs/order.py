"""Which visible message a receive gets next.

An order lists candidates, and the store takes them by changing their state. Entries that are no
longer visible are dropped when they come to the front, so nothing is ever searched for.
"""

from __future__ import annotations

import heapq
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator
from itertools import islice

from esm_constructs.model import limits
from esm_constructs.runtime.core.scheduler import Scheduler
from esm_constructs.runtime.sources.sqs.message import GONE, IN_FLIGHT, VISIBLE, Message

# Fair queues, from the SQS Developer Guide.
NOISY_IN_FLIGHT = 30
NOISY_SHARE = 0.1
NOISY_FOR_MS = 300_000


class StandardOrder:
    """Oldest first, except that a tenant with too much in flight waits for the others."""

    def __init__(self, scheduler: Scheduler, counts: list[int]) -> None:
        self._scheduler, self._counts = scheduler, counts
        self._fresh: deque[Message] = deque()
        self._returned: list[tuple[int, Message]] = []
        self._tenants: Counter[tuple[str, int]] = Counter()
        """Messages by tenant and state."""
        self._noisy: dict[str, deque[Message]] = {}
        """Each noisy tenant's messages that were passed over."""
        self._last_in_flight_ms: dict[str, int] = {}

    def arrived(self, message: Message) -> None:
        if message.state == VISIBLE:
            self._fresh.append(message)
        if message.group_id is not None:
            self._tenants[message.group_id, message.state] += 1

    def moved(self, message: Message, was: int) -> None:
        """Needed when a message comes into view, and for any change to one that has a group."""
        if message.state == VISIBLE:
            heapq.heappush(self._returned, (message.number, message))
        if (tenant := message.group_id) is None:
            return
        self._tenants[tenant, was] -= 1
        self._tenants[tenant, message.state] += 1
        in_flight = self._tenants[tenant, IN_FLIGHT]
        if in_flight >= NOISY_IN_FLIGHT and in_flight > NOISY_SHARE * self._counts[IN_FLIGHT]:
            self._noisy.setdefault(tenant, deque())
        if tenant in self._noisy:
            self._last_in_flight_ms[tenant] = self._scheduler.now_ms
            if not in_flight and not self._tenants[tenant, VISIBLE]:
                del self._noisy[tenant]

    def candidates(self) -> Iterator[Message]:
        fresh, returned, noisy = self._fresh, self._returned, self._noisy
        if noisy:
            self._forgive()
        while fresh or returned:
            from_fresh = not returned or (fresh and fresh[0].number < returned[0][0])
            message = fresh[0] if from_fresh else returned[0][1]
            if message.state == VISIBLE:
                if message.group_id in noisy:
                    noisy[message.group_id].append(message)
                else:
                    yield message
            if from_fresh:
                fresh.popleft()
            else:
                heapq.heappop(returned)
        while waiting := [tenant for tenant, messages in noisy.items() if messages]:
            messages = noisy[min(waiting, key=lambda tenant: self._tenants[tenant, IN_FLIGHT])]
            if messages[0].state == VISIBLE:
                yield messages[0]
            messages.popleft()

    def _forgive(self) -> None:
        long_ago_ms = self._scheduler.now_ms - NOISY_FOR_MS
        for tenant in list(self._noisy):
            quiet = not self._tenants[tenant, IN_FLIGHT]
            if quiet and self._last_in_flight_ms[tenant] <= long_ago_ms:
                for message in self._noisy.pop(tenant):
                    heapq.heappush(self._returned, (message.number, message))


class FifoOrder:
    """Each group's leading run of visible messages, from the group that has waited longest."""

    def __init__(self) -> None:
        self._groups: dict[str | None, deque[Message]] = {}
        self._ready: OrderedDict[str | None, None] = OrderedDict()

    def arrived(self, message: Message) -> None:
        group = self._groups.setdefault(message.group_id, deque())
        group.append(message)
        if len(group) == 1:
            self._ready[message.group_id] = None

    def moved(self, message: Message, was: int) -> None:
        group = self._groups[message.group_id]
        if message is not group[0] or message.state == IN_FLIGHT:
            return
        while group and group[0].state == GONE:
            group.popleft()
        if not group:
            del self._groups[message.group_id]
            self._ready.pop(message.group_id, None)
        elif was != VISIBLE:
            self._ready[message.group_id] = None
            self._ready.move_to_end(message.group_id)

    def candidates(self) -> Iterator[Message]:
        while self._ready:
            name = next(iter(self._ready))
            group = self._groups[name]
            if group[0].state != VISIBLE:
                del self._ready[name]
                continue
            remaining = (message for message in group if message.state != GONE)
            for message in list(islice(remaining, limits.ENTRIES_PER_CALL)):
                if message.state != VISIBLE:
                    break
                yield message
