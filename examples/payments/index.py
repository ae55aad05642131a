"""Charge payments, in order for each customer."""

import json
import logging
import time


def handler(event, context):
    failures, stopped = [], set()
    for record in event["Records"]:
        customer = record["attributes"]["MessageGroupId"]
        if customer not in stopped:
            try:
                charge(json.loads(record["body"]))
                continue
            except Exception:
                logging.exception("Could not charge %s", record["messageId"])
                stopped.add(customer)  # Their later payments must wait for this one.
        failures.append({"itemIdentifier": record["messageId"]})
    return {"batchItemFailures": failures}


def charge(payment):
    if payment["cents"] <= 0:
        raise ValueError(f"Cannot charge {payment['cents']} cents")
    time.sleep(0.2)  # Stands for the call to a payment provider.
    print(f"Charged {payment['customer']} {payment['cents']} cents")
