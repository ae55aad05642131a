"""A mapping on an SQS queue."""

from __future__ import annotations

from collections.abc import Iterator

from esm_constructs.model import limits, pages
from esm_constructs.model.mapping import Mapping
from esm_constructs.model.source import Source
from esm_constructs.rules.engine import Problem, Severity, rule

_PLAIN = limits.SQS_BATCH_WITHOUT_WINDOW
_FIFO = limits.FIFO_BATCH_ON_DEMAND


@rule("fifo-batch-size", Severity.ERROR, Source.SQS_FIFO, pages.API, most=_FIFO)
def fifo_batch_is_small(mapping: Mapping) -> Iterator[Problem]:
    """`BatchSize` is over {most} without provisioned mode."""
    if not mapping.provisioned and (size := mapping.stated_batch_size or 0) > _FIFO:
        yield Problem(
            f"BatchSize is {size}; a FIFO queue allows {_FIFO} unless it has provisioned pollers",
            f"Set it to {_FIFO} or less, or add ProvisionedPollerConfig",
            ("BatchSize",),
        )


@rule("fifo-window", Severity.ERROR, Source.SQS_FIFO, pages.API)
def fifo_has_no_window(mapping: Mapping) -> Iterator[Problem]:
    """There is a batching window without provisioned mode."""
    if not mapping.provisioned and (window := mapping.window_s or 0) > 0:
        yield Problem(
            f"The batching window is {window} s; a FIFO queue allows none unless it has "
            "provisioned pollers",
            "Remove the window, or add ProvisionedPollerConfig",
            ("MaximumBatchingWindowInSeconds",),
        )


@rule("sqs-batch-needs-window", Severity.ERROR, Source.SQS, pages.SQS_CONFIGURE, most=_PLAIN)
def large_batch_has_window(mapping: Mapping) -> Iterator[Problem]:
    """`BatchSize` is over {most} and the batching window is 0 or unset."""
    if (size := mapping.stated_batch_size or 0) > _PLAIN and not mapping.window_s:
        yield Problem(
            f"BatchSize is {size} with no batching window; without one, SQS allows {_PLAIN}",
            f"Set a window of 1 s or more, or a batch size of {_PLAIN} or less",
            ("BatchSize",),
        )


@rule("scaling-mode-conflict", Severity.ERROR, Source.SQS, pages.SQS_SCALING)
def one_scaling_mode(mapping: Mapping) -> Iterator[Problem]:
    """`MaximumConcurrency` and `ProvisionedPollerConfig` are both set."""
    if mapping.has("ScalingConfig", "MaximumConcurrency") and mapping.provisioned:
        yield Problem(
            f"MaximumConcurrency is {mapping.get('ScalingConfig', 'MaximumConcurrency')} and "
            "ProvisionedPollerConfig is set; AWS allows only one of them",
            "Remove one. In provisioned mode, MaximumPollers caps concurrency at "
            f"{limits.SQS_INVOCATIONS_PER_POLLER} per poller",
            ("ScalingConfig",),
        )


@rule("visibility-below-timeout", Severity.ERROR, Source.SQS, pages.SQS_CONFIGURE)
def visibility_covers_timeout(mapping: Mapping) -> Iterator[Problem]:
    """The queue's visibility timeout is less than the function's timeout."""
    queue, function = mapping.queue, mapping.function
    if queue.visibility_s < function.timeout_s:
        yield Problem(
            f"The visibility timeout of {queue.path} is {queue.visibility_s} s, less than the "
            f"{function.timeout_s} s timeout of {function.path}",
            f"Raise it to {function.timeout_s} s or more, or shorten the function's timeout",
        )
