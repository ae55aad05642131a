"""Drop-in replacements for `aws_cdk.aws_lambda_event_sources`' SQS, Kinesis and DynamoDB classes.

Changing the import line leaves an app's template as it was, and turns our checks on. The classes
that are imported beside them are CDK's own.
"""

from esm_constructs.cdk.event_sources import (
    DynamoEventSource,
    KinesisEventSource,
    ProvisionedPollerConfig,
    S3OnFailureDestination,
    SnsDlq,
    SqsDlq,
    SqsEventSource,
)

__all__ = [
    "DynamoEventSource",
    "KinesisEventSource",
    "ProvisionedPollerConfig",
    "S3OnFailureDestination",
    "SnsDlq",
    "SqsDlq",
    "SqsEventSource",
]
