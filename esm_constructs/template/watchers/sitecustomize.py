"""Runs first in a CDK app's Python, and lists what it reads. `?` is what no file can vouch for."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

_LIST = os.environ.get("ESM_READS", os.devnull)
_read: set[str] = set()


def _hear(event: str, details: tuple[object, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir") and isinstance(details[0], (str, os.PathLike)):
        _read.add(os.path.abspath(details[0]))  # noqa: PTH100
    elif event in ("os.system", "socket.connect", "sqlite3.connect") or (
        event == "subprocess.Popen" and "jsii-runtime" not in str(details[1])
    ):
        _read.add("?")


def _stat(path: Any, **options: Any) -> os.stat_result:
    """Python has no audit event for this. `!` marks a path that was only looked at."""
    if isinstance(path, (str, os.PathLike)):
        _read.add(f"!{os.path.abspath(path)}")  # noqa: PTH100
    return _real_stat(path, **options)


@atexit.register
def _tell() -> None:
    sources = {getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())}
    with open(_LIST, "a", encoding="utf-8") as file:  # noqa: PTH123
        file.writelines(f"{path}\n" for path in _read | sources if isinstance(path, str))


_real_stat, os.stat = os.stat, _stat
sys.addaudithook(_hear)
