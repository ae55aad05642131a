"""One run of a scenario under some faults, and what it showed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from esm_constructs.runtime.core.record import Record
from esm_constructs.runtime.core.story import label
from esm_constructs.runtime.core.trace import Trace
from esm_constructs.runtime.faults import Fault
from esm_constructs.runtime.runtime import Runtime
from esm_constructs.runtime.wiring import Wiring
from esm_constructs.text import seconds

Key = tuple[str, int]
"""A record's source and number, which is how it is known from one run to the next."""


@dataclass
class Trial:
    faults: tuple[Fault, ...]
    reprieved: frozenset[Key] = frozenset()
    error: BaseException | None = None
    wiring: Wiring | None = None
    unfinished: list[frozenset[Key]] = field(default_factory=list)
    """For each time that the scenario ran the runtime, what was left when its time was up."""

    def play(self, attempt: Callable[[Trial], None]) -> Trial:
        try:
            attempt(self)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # pytest.fail raises no mere Exception.
            self.error = error
        return self

    def watch(self, runtime: Runtime) -> Runtime:
        self.wiring = runtime._wiring
        self.trace.reprieved = self.reprieved
        runtime._after_run = self._take_stock
        return runtime

    @property
    def trace(self) -> Trace:
        assert self.wiring is not None
        return self.wiring.trace

    def _take_stock(self, bounded: bool) -> None:
        assert self.wiring is not None
        left: list[Record] = []
        if bounded:
            read = {each.source for each in self.wiring.mappings.by_uuid.values()}
            left += (r for r in self.trace.records if r.fate == "pending" and r._home in read)
            left += (r for call in self.trace.invocations if not call.outcome for r in call.records)
        self.unfinished.append(frozenset((r.source, r.number) for r in left))

    def ended(self, *fates: str) -> frozenset[Key]:
        return frozenset((r.source, r.number) for r in self.trace.records if r.fate in fates)

    def was_cut_off(self, plain: Trial) -> bool:
        """Whether the faults were still having their effect when the scenario stopped to look."""
        last = len(self.unfinished) - 1
        allowed = plain.unfinished[last] if 0 <= last < len(plain.unfinished) else frozenset()
        return last >= 0 and not self.unfinished[last] <= allowed

    def course(self) -> Iterator[str]:
        """What must be the same each time. Bodies need not be: they may hold a fresh id."""
        for call in self.trace.invocations:
            made = sorted(each.operation for each in call.aws_calls)
            yield (
                f"{call.function} got {', '.join(map(label, call.records))} at "
                f"{seconds(call._started_ms)}, called {', '.join(made) or 'nothing'}, and ended in "
                f"{call.outcome}"
            )
        yield f"the scenario raised {type(self.error).__name__}" if self.error else "it passed"
