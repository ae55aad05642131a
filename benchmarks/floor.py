"""The least that anything could do: build each event and call the handler. No queue, no rules."""

import base64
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


def kinesis(bodies):
    arn, number = f"arn:aws:kinesis:{REGION}:{ACCOUNT}:stream/bench", 0
    for chunk in chunks(bodies):
        now, records = time.time(), []
        for body in chunk:
            number += 1
            records.append(kinesis_record(f"{number:056d}", "k", body.encode(), now, arn))
        handler({"Records": records}, None)


def kinesis_record(sequence, key, data, arrival, arn):
    return {
        "kinesis": {
            "kinesisSchemaVersion": "1.0",
            "partitionKey": key,
            "sequenceNumber": sequence,
            "data": base64.b64encode(data).decode(),
            "approximateArrivalTimestamp": arrival,
        },
        "eventSource": "aws:kinesis",
        "eventVersion": "1.0",
        "eventID": "shardId-000000000000:" + sequence,
        "eventName": "aws:kinesis:record",
        "invokeIdentityArn": f"arn:aws:iam::{ACCOUNT}:role/bench",
        "awsRegion": REGION,
        "eventSourceARN": arn,
    }
