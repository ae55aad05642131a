"""Templates for the runtime's tests, on each kind of source."""

import json

from tests.harness import arn, resource
from tests.rules.harness import template

KEYED = {
    "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
    "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
}
UNLIMITED = {"MaximumRetryAttempts": None, "DestinationConfig": None}


def table(view="NEW_AND_OLD_IMAGES", **more):
    stream = {"StreamSpecification": {"StreamViewType": view}} if view else {}
    return resource("AWS::DynamoDB::Table", **KEYED, **stream, **more)


def on(kind, changes=(), **edits):
    """`Source`, mapped to `Fn` by `Mapping`. Streams retry 3 times, and then tell `Spare`."""
    defaults = {"kinesis": {"Source": {"ShardCount": 1}}, "dynamodb": {"Source": table()}}
    return template(kind, changes, **defaults.get(kind, {}) | edits)


def put(runtime, kind, *values, key="k"):
    """Returns the records."""
    before = len(runtime.records)
    for value in values:
        if kind in ("sqs", "fifo"):
            ids = {"group_id": key, "deduplication_id": str(value)} if kind == "fifo" else {}
            runtime.queue("Source").send(value, **ids)
        elif kind == "kinesis":
            runtime.stream("Source").put(value, partition_key=key)
        elif kind == "dynamodb":
            runtime.table("Source").put_item(Item={"id": str(value)})
        elif kind in ("msk", "kafka"):
            runtime.kafka_topic("Mapping").produce(value, key=key)
        elif kind == "documentdb":
            runtime.collection("Mapping", "items").insert_one({"_id": value})
        else:
            runtime.broker_queue("Mapping").publish(value)
    return runtime.records[before:]


def label(record):
    match record.body:
        case {"dynamodb": {"Keys": {"id": {"S": value}}}} | {"documentKey": {"_id": value}}:
            return str(value)
    return record.body


def calls(runtime):
    """Each invocation's records, run together: `["12", "3"]`."""
    return ["".join(map(label, call.records)) for call in runtime.invocations]


def reports(runtime):
    return [json.loads(message.body) for message in runtime.queue("Spare").messages]


def sequence_of(record):
    return (record.get("kinesis") or {}).get("sequenceNumber") or record["dynamodb"][
        "SequenceNumber"
    ]


def listing(*identifiers):
    return {"batchItemFailures": [{"itemIdentifier": each} for each in identifiers]}


def to(logical_id, attribute="Arn"):
    return {"DestinationConfig": {"OnFailure": {"Destination": arn(logical_id, attribute)}}}
