"""200 runs of a ten-message SQS scenario, under generated faults."""

from benchmarks.timing import best_wall, ratio, shown
from benchmarks.workload import bodies, template
from esm_constructs.runtime import explore

SEND = """
import boto3
sqs = boto3.client("sqs")
url = sqs.create_queue(QueueName="out")["QueueUrl"]
def handler(event, context):
    for record in event["Records"]:
        sqs.send_message(QueueUrl=url, MessageBody=record["body"])
"""
WRITE = """
import boto3
table = boto3.resource("dynamodb").Table("items")
def handler(event, context):
    for record in event["Records"]:
        table.put_item(Item={"id": record["messageId"]})
"""
TABLE = {
    "TableName": "items",
    "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
    "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
}


def scenario(runtime):
    records = [runtime.queue("Source").send(body) for body in bodies(10)]
    runtime.run_until_idle()
    assert all(record.fate == "processed" for record in records)


def cost(code=None):
    source = template(function=code and {"Code": {"ZipFile": code}})
    source["Resources"]["Items"] = {"Type": "AWS::DynamoDB::Table", "Properties": TABLE}
    return best_wall(lambda: explore(source, scenario), repeats=2)


def measure():
    yield "With a handler that does nothing", shown(plain := cost())
    yield "With one that sends each message on, to that", ratio(cost(SEND), plain)
    yield "With one that writes each to a table, to that", ratio(cost(WRITE), plain)
