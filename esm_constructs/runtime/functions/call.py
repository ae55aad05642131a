"""One invocation while it runs: its clock, its logs and its end."""

from __future__ import annotations

import math
import os
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from esm_constructs.errors import BadHandler
from esm_constructs.runtime.core.invocation import FunctionError, Invocation
from esm_constructs.runtime.core.scheduler import EPOCH_MS
from esm_constructs.runtime.functions import failures
from esm_constructs.runtime.functions.code import Handler
from esm_constructs.runtime.functions.context import LambdaContext
from esm_constructs.runtime.functions.relay import Killed

if TYPE_CHECKING:
    from esm_constructs.runtime.functions.environment import Environment
    from esm_constructs.runtime.functions.pool import Pool

IMPORT_REAL_S = 30.0


class Call:
    """Its duration is its sleeps plus the function's configured latency, never measured time."""

    def __init__(
        self,
        pool: Pool,
        environment: Environment,
        invocation: Invocation,
        done: Callable[[Invocation], None],
    ) -> None:
        self.invocation, self.host = invocation, pool.host
        self.real_s_left = pool.real_s
        self._pool, self._environment, self._done = pool, environment, done
        self._scheduler = pool.host.scheduler
        self._deadline_ms = invocation._started_ms + pool.timeout_ms
        self._over = False
        """Once set, nothing that the handler does has any effect."""
        self._reusable = True

    # What the handler's own calls turn into

    def sleep(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError("sleep length must be non-negative")
        self.check_alive()
        wait_ms = math.ceil(round(min(seconds * 1000, self.remaining_ms()), 6))
        self.host.park(self._environment, self._scheduler.now_ms + wait_ms)
        if self.remaining_ms() <= 0:
            stack = failures.users_frames(traceback.extract_stack())
            self._time_out(f"It was waiting here:\n{''.join(stack.format())}")
            raise Killed

    def give_way(self) -> None:
        """Before an AWS call: let the seed choose another handler to go first."""
        self.check_alive()
        if self._scheduler.shuffles:
            self.host.park(self._environment, self._scheduler.now_ms)

    def check_alive(self) -> None:
        if self._over or self._environment.strand.cut_off:
            raise Killed

    def log(self, text: str) -> None:
        if not self._over:
            if self.invocation._logs is None:
                self.invocation._logs = []
            self.invocation._logs.append(text)

    def remaining_ms(self) -> int:
        return self._deadline_ms - self._scheduler.now_ms

    @property
    def timestamp(self) -> str:
        now = datetime.fromtimestamp((EPOCH_MS + self._scheduler.now_ms) / 1000, UTC)
        return now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    # Its life, as the relay drives it

    def run(self) -> None:
        invocation, request_id = self.invocation, self.invocation.request_id
        response, error = None, None
        self.host.enter(self._environment)
        os.environ["_X_AMZN_TRACE_ID"] = self._trace_header()
        try:
            handler = self._environment.handler or self._import()
            if (response := handler(invocation.event, self._context())) is not None:
                response = failures.marshalled(response, request_id)
        except Killed:
            return
        except failures.Failed as failure:
            response, error = None, failure.error
        except SystemExit as exit_:
            error, self._reusable = failures.exited(request_id, exit_.code), False
        except Exception as exception:
            error = failures.raised(exception, request_id)
            self.log(f"[ERROR] {error.traceback}\n")
        except BaseException as outcome:  # Such as pytest.fail: meant for the test, not for AWS.
            error = failures.raised(outcome, request_id)
            self.host.trace.stop(outcome)
        if not self._over:
            invocation.response, invocation.error = response, error

    def _import(self) -> Handler:
        pool = self._pool
        assert pool.code is not None
        self.real_s_left, self._reusable = IMPORT_REAL_S, False
        try:
            self._environment.handler = pool.code.load()
        except failures.Failed as failure:
            self.log(f"[ERROR] {failure.error.traceback or failure.error}\n")
            if failure.error.type.startswith("Runtime."):  # No retry could go any better.
                self.host.trace.stop(_bad_handler(pool, failure.error))
            raise
        self.real_s_left, self._reusable = pool.real_s, not self._over
        return self._environment.handler

    def _trace_header(self) -> str:
        digits = self.invocation.request_id[:8]
        second = (EPOCH_MS + self._scheduler.now_ms) // 1000
        return f"Root=1-{second:08x}-{digits * 3};Parent={digits * 2};Sampled=0"

    def _context(self) -> LambdaContext:
        pool, route = self._pool, self.invocation._route
        return LambdaContext(
            pool.model.name,
            route.version,
            route.function_arn,
            pool.memory_mb,
            self.invocation.request_id,
            pool.log_group,
            self._environment.log_stream,
            self.remaining_ms,
        )

    def finish(self) -> None:
        latency_ms = 0 if self._over else self._pool.latency_ms
        if latency_ms and latency_ms >= self.remaining_ms():
            self._time_out()
        self._over = True
        self._environment.strand.retired = not self._reusable
        self._end_in(min(latency_ms, self.remaining_ms()))

    def abandon(self, stack: traceback.StackSummary) -> None:
        frames = "".join(failures.users_frames(stack).format())
        self._time_out(f"It held on too long in real time, and was stopped here:\n{frames}")
        self.invocation._stalled = True
        self._end_in(self.remaining_ms())

    def _time_out(self, where: str = "") -> None:
        self._over, self._reusable = True, False
        timeout_s = self._pool.timeout_ms // 1000
        self.invocation.response = None
        self.invocation.error = failures.timed_out(self.invocation.request_id, timeout_s, where)

    def _end_in(self, wait_ms: int) -> None:
        if wait_ms:
            self._scheduler.handler_at(self._scheduler.now_ms + wait_ms, self._end)
        else:
            self._end()

    def _end(self) -> None:
        invocation = self.invocation
        invocation._ended_ms = self._scheduler.now_ms
        if invocation.error is None:
            invocation.outcome = "success"
        else:
            invocation.outcome = "timeout" if invocation.error.type == failures.TIMEOUT else "error"
        self._pool.release(self._environment, reusable=self._reusable)
        self._done(invocation)


def _bad_handler(pool: Pool, error: FunctionError) -> BadHandler:
    assert pool.code is not None
    where = "its inline code" if pool.model.inline_code is not None else str(pool.code.root)
    return BadHandler(
        f"{pool.title} cannot load its handler {pool.code.handler} from {where}. {error}. Correct "
        "the handler's name or code, or install what it imports."
    )
