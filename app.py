"""A small shop, as a CDK app. `make demo` runs sample traffic through it."""

from pathlib import Path

from aws_cdk import App, Duration, Stack
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from esm_constructs import SqsFifoMapping, SqsMapping

EXAMPLES = Path(__file__).parent / "examples"


def python_function(scope: Construct, id: str, folder: str, **variables: str) -> lambda_.Function:
    return lambda_.Function(
        scope,
        id,
        runtime=lambda_.Runtime.PYTHON_3_13,
        handler="index.handler",
        code=lambda_.Code.from_asset(str(EXAMPLES / folder), exclude=["__pycache__"]),
        timeout=Duration.seconds(5),
        environment=variables,
    )


class Shop(Stack):
    """An order is priced, and its payment is then charged, in order for each customer."""

    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)

        payments = sqs.Queue(
            self,
            "Payments",
            fifo=True,
            content_based_deduplication=True,
            dead_letter_queue=sqs.DeadLetterQueue(
                queue=sqs.Queue(self, "FailedPayments", fifo=True), max_receive_count=5
            ),
        )
        SqsFifoMapping(
            self,
            "PaymentsMapping",
            function=python_function(self, "Charge", "payments"),
            queue=payments,
            report_batch_item_failures=True,
        )

        orders = sqs.Queue(
            self,
            "Orders",
            visibility_timeout=Duration.seconds(35),
            dead_letter_queue=sqs.DeadLetterQueue(
                queue=sqs.Queue(self, "FailedOrders"), max_receive_count=3
            ),
        )
        take_order = python_function(self, "TakeOrder", "orders", PAYMENTS_URL=payments.queue_url)
        payments.grant_send_messages(take_order)
        SqsMapping(
            self,
            "OrdersMapping",
            function=take_order,
            queue=orders,
            batch_size=5,
            report_batch_item_failures=True,
        )


app = App()
Shop(app, "Shop")
app.synth()
