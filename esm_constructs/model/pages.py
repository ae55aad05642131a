"""The AWS pages that limits and rules cite."""

_LAMBDA = "https://docs.aws.amazon.com/lambda/latest/dg/"
_CLOUDFORMATION = "https://docs.aws.amazon.com/AWSCloudFormation/latest/TemplateReference/"

API = "https://docs.aws.amazon.com/lambda/latest/api/API_CreateEventSourceMapping.html"
MAPPINGS = _LAMBDA + "invocation-eventsourcemapping.html"
MAPPING_RESOURCE = _CLOUDFORMATION + "aws-resource-lambda-eventsourcemapping.html"
QUEUE_RESOURCE = _CLOUDFORMATION + "aws-resource-sqs-queue.html"
SQS_CONFIGURE = _LAMBDA + "services-sqs-configure.html"
SQS_SCALING = _LAMBDA + "services-sqs-scaling.html"
