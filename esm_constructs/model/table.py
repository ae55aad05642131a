"""A DynamoDB table."""

from __future__ import annotations

from dataclasses import dataclass

from esm_constructs.model.resource import Resource, optional, text


@dataclass(frozen=True, eq=False)
class Table(Resource):
    view_type = optional(text, "StreamSpecification", "StreamViewType")

    @property
    def stream_arn(self) -> str:
        return str(self.attributes["StreamArn"])

    @property
    def replicated(self) -> bool:
        """CDK's `TableV2` is a global table even when it stays in one Region."""
        replicas = self.get("Replicas")
        return isinstance(replicas, list) and len(replicas) > 1


def table_arn(stream_arn: str) -> str:
    return stream_arn.partition("/stream/")[0]
