"""Price each order, and ask for its payment."""

import json
import logging
import os

import boto3

PRICES_IN_CENTS = {"kettle": 3900, "mug": 850, "tea": 620}

sqs = boto3.client("sqs")


def handler(event, context):
    failures = []
    for record in event["Records"]:
        try:
            take(record["messageId"], json.loads(record["body"]))
        except Exception:
            logging.exception("Could not take order %s", record["messageId"])
            failures.append({"itemIdentifier": record["messageId"]})
    return {"batchItemFailures": failures}


def take(order_id, order):
    cents = PRICES_IN_CENTS[order["sku"]] * order.get("quantity", 1)
    customer = order.get("customer", "guest")
    sqs.send_message(
        QueueUrl=os.environ["PAYMENTS_URL"],
        MessageBody=json.dumps({"customer": customer, "cents": cents, "order": order_id}),
        MessageGroupId=customer,
        MessageDeduplicationId=order_id,  # An order can arrive twice. Its payment must not.
    )
