"""Drop-in replacements for `aws_cdk.aws_lambda_event_sources`' SQS, Kinesis and DynamoDB classes.

Changing the import line leaves an app's template as it was, and turns our checks on.
"""

from esm_constructs.cdk.event_sources import DynamoEventSource, KinesisEventSource, SqsEventSource

__all__ = ["DynamoEventSource", "KinesisEventSource", "SqsEventSource"]
