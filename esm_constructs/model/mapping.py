"""An event source mapping."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from esm_constructs.model import limits
from esm_constructs.model.function import Function, Target
from esm_constructs.model.queue import Queue
from esm_constructs.model.resource import (
    Resource,
    Setting,
    boolean,
    integer,
    listed,
    optional,
    symbolic,
)
from esm_constructs.model.source import Source
from esm_constructs.model.unknown import CannotTell, keeps_its_shape, known

TYPE = "AWS::Lambda::EventSourceMapping"


@dataclass(frozen=True, eq=False)
class Mapping(Resource):
    declared: Source = Source.ANY
    """What its author said the source is, by choosing a construct or a SAM event type."""

    source_arn = Setting(symbolic, "EventSourceArn", default="")
    function_name = Setting(symbolic, "FunctionName", default="")
    enabled = Setting(boolean, "Enabled", default=True)
    stated_batch_size = optional(integer, "BatchSize")
    window_s = optional(integer, "MaximumBatchingWindowInSeconds")
    response_types = listed("FunctionResponseTypes")
    max_concurrency = optional(integer, "ScalingConfig", "MaximumConcurrency")
    min_pollers = optional(integer, "ProvisionedPollerConfig", "MinimumPollers")
    max_pollers = optional(integer, "ProvisionedPollerConfig", "MaximumPollers")

    @cached_property
    def source(self) -> Source:
        """Every kind that the source may be. Empty if it is nothing that Lambda polls."""
        try:
            if self.has("SelfManagedEventSource"):
                return Source.SELF_MANAGED_KAFKA
            kinds = Source.of_arn(self.source_arn)
        except CannotTell:
            kinds = Source.ANY
        return (kinds & self.declared) or kinds

    def reads(self, kinds: Source) -> bool:
        """Whether the source is one of `kinds`."""
        if self.source & kinds and self.source not in kinds:
            known(self.source_arn)
            raise CannotTell(f"the source may be any of {self.source}")
        return bool(self.source & kinds)

    @property
    def batch_size(self) -> int:
        if (stated := self.stated_batch_size) is not None:
            return stated
        sqs = self.reads(Source.SQS)
        return limits.DEFAULT_SQS_BATCH_SIZE if sqs else limits.DEFAULT_BATCH_SIZE

    @property
    def window_ms(self) -> int:
        if (stated := self.window_s) is not None:
            return stated * 1000
        return 0 if self.reads(Source.SQS | Source.STREAMS) else limits.DEFAULT_BROKER_WINDOW_MS

    @property
    def partial_responses(self) -> bool:
        return "ReportBatchItemFailures" in known(self.response_types)

    @property
    def provisioned(self) -> bool:
        return self.has("ProvisionedPollerConfig")

    @cached_property
    def target(self) -> Target:
        return Target.parse(self.function_name, self.region, self.account)

    @cached_property
    def function(self) -> Function:
        found = self.deployment.find(Function, str(self.target.arn), self)
        if found is None and not keeps_its_shape(self.function_name):
            known(self.function_name)
        return found or self.deployment.require(Function, str(self.target.arn), self)

    @cached_property
    def queue(self) -> Queue:
        return self.deployment.require(Queue, self.source_arn, self)
