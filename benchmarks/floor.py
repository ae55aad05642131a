"""The least that anything could do: build each event and call the handler. No queue, no rules."""

import hashlib
import time

from benchmarks.workload import ACCOUNT, REGION, chunks, handler


def sqs(bodies):
    arn, number = f"arn:aws:sqs:{REGION}:{ACCOUNT}:bench", 0
    for chunk in chunks(bodies):
        stamp, records = str(int(time.time() * 1000)), []
        for body in chunk:
            number += 1
            message_id = f"00000000-0000-4000-8000-{number:012x}"
            attributes = {
                "ApproximateReceiveCount": "1",
                "SentTimestamp": stamp,
                "SenderId": ACCOUNT,
                "ApproximateFirstReceiveTimestamp": stamp,
            }
            digest = hashlib.md5(body.encode(), usedforsecurity=False).hexdigest()
            records.append(
                sqs_record(message_id, "AQEB" + message_id, body, digest, attributes, arn)
            )
        handler({"Records": records}, None)


def sqs_record(message_id, receipt, body, digest, attributes, arn):
    return {
        "messageId": message_id,
        "receiptHandle": receipt,
        "body": body,
        "attributes": attributes,
        "messageAttributes": {},
        "md5OfBody": digest,
        "eventSource": "aws:sqs",
        "eventSourceARN": arn,
        "awsRegion": REGION,
    }
