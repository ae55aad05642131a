"""A mapping's settings, as its poller uses them. An update gives the poller a new plan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from esm_constructs.model.filters import Criteria
from esm_constructs.model.mapping import Mapping
from esm_constructs.runtime.core.invocation import Invocation, Invoker, Route
from esm_constructs.runtime.core.record import Delivery


class Discard(NamedTuple):
    """Records that a mapping has given up on, and why."""

    deliveries: list[Delivery]
    condition: str
    invocations: int
    last: Invocation | None


@dataclass(frozen=True)
class Plan:
    mapping: Mapping
    route: Route
    function: Invoker
    enabled: bool
    partial_responses: bool
    criteria: Criteria | None
    destination: Callable[[Discard], bool] | None
    """Reports a discard, and says whether that worked."""
