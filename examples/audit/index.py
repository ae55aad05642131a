"""Log each record from Kafka, Amazon MQ or DocumentDB."""

import base64
import json


def handler(event, context):
    for text in payloads(event):
        print(f"{event['eventSource']}: {text}")


def payloads(event):
    if "events" in event:
        return [json.dumps(change["event"].get("fullDocument")) for change in event["events"]]
    groups = event.get("records") or event.get("rmqMessagesByQueue") or {"": event["messages"]}
    records = [record for group in groups.values() for record in group]
    return [base64.b64decode(r.get("value") or r.get("data", "")).decode() for r in records]
