"""Handlers with a planted bug, each beside a correct twin."""

import json
import textwrap
from typing import NamedTuple

from tests.harness import FIFO, resource, sqs_template
from tests.runtime.harness import table

FRAME = """
import json, os, boto3
db, sqs = boto3.client("dynamodb"), boto3.client("sqs")
seen = set()

def key(id):
    return {{"TableName": "ledger", "Key": {{"id": {{"S": id}}}}}}

def marker(id):
    return {{"TableName": "ledger", "Item": {{"id": {{"S": id}}}}}}

def new_marker(id):
    return marker(id) | {{"ConditionExpression": "attribute_not_exists(id)"}}

def add(cents):
    change = {{"UpdateExpression": "ADD cents :c"}}
    return key("total") | change | {{"ExpressionAttributeValues": {{":c": {{"N": str(cents)}}}}}}

def handler(event, context):
    for record in event["Records"]:
        pay(**json.loads(record["body"]))

def pay(id, cents):
{}
"""
ATOMIC = """
    try:
        db.transact_write_items(TransactItems=[{"Put": new_marker(id)}, {"Update": add(cents)}])
    except db.exceptions.TransactionCanceledException:
        pass
"""
FORWARD = """
    if "Item" not in db.get_item(**key(id)):
        sqs.send_message(
            QueueUrl=os.environ["OUT"], MessageBody=id, MessageGroupId=id, MessageDeduplicationId=%s
        )
        db.put_item(**marker(id))
"""


def app(body, **settings):
    code = FRAME.format(textwrap.indent(textwrap.dedent(body), "    "))
    fn = {"code": code, "Environment": {"Variables": {"OUT": {"Ref": "Out"}}}}
    built = sqs_template(fn=fn, **{"max_receives": 5} | settings)
    built["Resources"] |= {
        "Ledger": table(None, TableName="ledger"),
        "Out": resource("AWS::SQS::Queue", **FIFO),
    }
    return built


def pay_three(runtime):
    for number in (1, 2, 3):
        runtime.queue("Queue").send(json.dumps({"id": f"p{number}", "cents": number * 100}))
    runtime.run_until_idle()


def total(runtime):
    return runtime.table("Ledger").get_item(Key={"id": "total"})["Item"]["cents"]


def adds_up(runtime):
    pay_three(runtime)
    assert total(runtime) == 600


def forwards_once(runtime):
    pay_three(runtime)
    assert sorted(message.body for message in runtime.queue("Out").messages) == ["p1", "p2", "p3"]


def keeps_the_last(runtime):
    pay_three(runtime)
    assert total(runtime) == 300


class Pair(NamedTuple):
    buggy: str
    correct: str
    scenario: object


PAIRS = {
    "blind increment": Pair("db.update_item(**add(cents))", ATOMIC, adds_up),
    "check, then write": Pair(
        """
        if "Item" not in db.get_item(**key(id)):
            db.transact_write_items(TransactItems=[{"Put": marker(id)}, {"Update": add(cents)}])
        """,
        ATOMIC,
        adds_up,
    ),
    "marker before the work": Pair(
        """
        try:
            db.put_item(**new_marker(id))
        except db.exceptions.ConditionalCheckFailedException:
            return
        db.update_item(**add(cents))
        """,
        ATOMIC,
        adds_up,
    ),
    "send repeated after a crash": Pair(
        FORWARD % "os.urandom(8).hex()", FORWARD % "id", forwards_once
    ),
    "reliance on order": Pair(
        """
        if "Item" not in db.get_item(**key(id)):
            latest = marker("total")
            latest["Item"]["cents"] = {"N": str(cents)}
            db.transact_write_items(TransactItems=[{"Put": marker(id)}, {"Put": latest}])
        """,
        """
        newer = {"ConditionExpression": "attribute_not_exists(cents) OR cents < :c"}
        try:
            db.update_item(**add(cents) | newer | {"UpdateExpression": "SET cents = :c"})
        except db.exceptions.ConditionalCheckFailedException:
            pass
        """,
        keeps_the_last,
    ),
    "state in a warm module": Pair(
        """
        if id not in seen:
            db.update_item(**add(cents))
            seen.add(id)
        """,
        "\n    if id in seen:\n        return" + ATOMIC + "    seen.add(id)",
        adds_up,
    ),
}
