"""Send a handler's sleeps, prints and log records to its invocation, and nobody else's.

These hooks are in place only while a run is. Each asks which thread called it, so the test runner's
own threads, and code that kept a hook after the run, get the real thing.
"""

from __future__ import annotations

import io
import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from esm_constructs.runtime.functions.call import Call
    from esm_constructs.runtime.functions.environment import Environment

_OWNER = "_esm_environment"
_real_sleep = time.sleep


def adopt(thread: threading.Thread, environment: Environment) -> None:
    setattr(thread, _OWNER, environment)


def current_call() -> Call | None:
    """The latest invocation of the environment that this thread belongs to."""
    environment: Environment | None = getattr(threading.current_thread(), _OWNER, None)
    return environment.call if environment else None


def _sleep(seconds: float) -> None:
    if call := current_call():
        call.sleep(seconds)
    else:
        _real_sleep(seconds)


class _Output(io.TextIOBase):
    """One object for the life of the process, since loggers keep the stream they first see."""

    encoding = "utf-8"

    def __init__(self, name: str) -> None:
        self._name = name
        self.real: TextIO | None = None

    def _outside(self) -> Any:
        stream = getattr(sys, self._name)
        return self.real if stream is self else stream

    def write(self, text: str) -> int:
        call = current_call()
        if call is None or sys._getframe(1).f_globals.get("__name__") in ("pdb", "cmd"):
            return int(self._outside().write(text))
        call.log(text)
        return len(text)

    def flush(self) -> None:
        if self.real is not None and (current_call() is None or "pdb" in sys.modules):
            self.real.flush()

    def writable(self) -> bool:
        return True

    @contextmanager
    def installed(self) -> Iterator[None]:
        self.real = getattr(sys, self._name)
        try:
            with replaced(sys, self._name, self):
                yield
        finally:
            self.real = None


_STDOUT, _STDERR = _Output("stdout"), _Output("stderr")


class _LogHandler(logging.Handler):
    """The handler that Lambda puts on the root logger."""

    def emit(self, record: logging.LogRecord) -> None:
        if call := current_call():
            prefix = f"[{record.levelname}]\t{call.timestamp}\t{call.invocation.request_id}"
            call.log(f"{prefix}\t{self.format(record)}\n")


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def installed() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(replaced(time, "sleep", _sleep))
        # A `__pycache__` in the function's folder would change its asset hash.
        stack.enter_context(replaced(sys, "dont_write_bytecode", True))
        stack.enter_context(_STDOUT.installed())
        stack.enter_context(_STDERR.installed())
        handlers = [_LogHandler(), *logging.root.handlers]
        stack.enter_context(replaced(logging.root, "handlers", handlers))
        yield
