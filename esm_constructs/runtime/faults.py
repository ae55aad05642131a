"""Things that AWS may do, but that a plain run does not."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class QuietQueueWait:
    """On a quiet queue, a batching window can run up to 20 s over.

    The poller sees that its window has ended only when a long poll returns. This has no effect
    without a window, so it is refused unless a mapping on the queue has one.
    """

    queue: str | None = None
    """The queue's name. Default: every queue."""


Fault = QuietQueueWait
