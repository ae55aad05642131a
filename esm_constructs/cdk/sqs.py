"""Mappings on SQS queues."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import aws_cdk as cdk
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_lambda_event_sources as stock
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from esm_constructs.cdk.base import BaseMapping
from esm_constructs.errors import InvalidMapping
from esm_constructs.model.source import Source

_STALE_FIFO_LIMIT = cdk.Acknowledgment(
    id="CloudFormation-Validate::E3705",
    reason="In provisioned mode, a FIFO mapping may have more than 10 records in a batch.",
)


class _QueueMapping(BaseMapping):
    _source: ClassVar[Source]

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        function: lambda_.IFunction,
        queue: sqs.IQueue,
        batch_size: int | float | None = None,
        max_batching_window: cdk.Duration | None = None,
        report_batch_item_failures: bool | None = None,
        filters: Sequence[Mapping[str, Any] | str] | None = None,
        max_concurrency: int | float | None = None,
        provisioned_poller_config: stock.ProvisionedPollerConfig
        | lambda_.ProvisionedPollerConfig
        | None = None,
        metrics_config: lambda_.MetricsConfig | None = None,
        enabled: bool | None = None,
    ) -> None:
        """
        Args:
            function: The function, alias or version to invoke. Its role may then read the queue.
            queue: The queue to read. Its visibility timeout must cover the function's timeout.
            batch_size: Most messages in one event, 1 to 10,000. More than 10 needs a window, and
                on a FIFO queue, provisioned pollers too. Default: 10.
            max_batching_window: How long to gather messages, 0 to 300 whole seconds. On a FIFO
                queue it needs provisioned pollers. Default: 0.
            report_batch_item_failures: Let the handler name the messages that failed, so that only
                those return. Default: an error returns the whole batch.
            filters: Up to 5 patterns. A message that matches none is deleted. Default: none.
            max_concurrency: Most invocations at once, 2 to 1,000. Not with provisioned pollers.
                Default: Lambda scales up to 1,250.
            provisioned_poller_config: Dedicated pollers: a minimum of 2 to 200 (default 2) and a
                maximum of 2 to 10,000 (default 200). Default: on-demand polling.
            metrics_config: Publish event counts to CloudWatch. Default: none.
            enabled: False deploys the mapping paused. Default: True.

        Raises:
            InvalidMapping: AWS would refuse one of these values.
        """
        __tracebackhide__ = True
        arguments = locals()
        super().__init__(scope, id)
        with self._refusing():
            self._emit(function, self._source, arguments, EventSourceArn=self._arn_of(queue))
        self._needs(queue.grant_consume_messages(function))
        if self._source is Source.SQS_FIFO and provisioned_poller_config is not None:
            cdk.Validations.of(self).acknowledge(_STALE_FIFO_LIMIT)

    def _arn_of(self, queue: sqs.IQueue) -> str:
        if not hasattr(queue, "queue_arn"):
            raise InvalidMapping(
                f"queue is {queue!r:.80}, not an SQS queue. Give a Queue, or import one with "
                "Queue.from_queue_arn.",
                "source-arn-kind",
            )
        arn = queue.queue_arn
        if queue.fifo and self._source is Source.SQS_STANDARD:
            what = "is a FIFO queue. Use SqsFifoMapping"
        # CDK takes a queue that is imported by a token to be standard, but cannot know.
        elif not queue.fifo and self._source is Source.SQS_FIFO and not _may_be_fifo(queue):
            what = "is a standard queue. Use SqsMapping, or give the queue fifo=True"
        else:
            return arn
        raise InvalidMapping(f"{queue.node.path} {what}.", "source-arn-kind")


def _may_be_fifo(queue: sqs.IQueue) -> bool:
    return not isinstance(queue, sqs.Queue) and cdk.Token.is_unresolved(queue.queue_name)


class SqsMapping(_QueueMapping):
    """Invokes a function with batches from a standard SQS queue.

    SqsMapping(self, "OrdersMapping", function=fn, queue=orders,
               batch_size=25, max_batching_window=Duration.seconds(5))
    """

    _source = Source.SQS_STANDARD


class SqsFifoMapping(_QueueMapping):
    """Invokes a function with batches from a FIFO queue, in order within each message group.

    Without provisioned pollers, a batch holds at most 10 messages and there is no window.
    """

    _source = Source.SQS_FIFO
