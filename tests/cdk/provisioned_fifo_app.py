"""CI gives this to AWS's `cdk synth`, whose own validator would refuse the batch size."""

from aws_cdk import App, Duration, Stack
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs

from esm_constructs import SqsFifoMapping

app = App()
stack = Stack(app, "Fifo")
SqsFifoMapping(
    stack,
    "Mapping",
    function=lambda_.Function.from_function_name(stack, "Fn", "worker"),
    queue=sqs.Queue(stack, "Queue", fifo=True),
    batch_size=100,
    max_batching_window=Duration.seconds(1),
    provisioned_poller_config=lambda_.ProvisionedPollerConfig(minimum_pollers=2),
)
app.synth()
