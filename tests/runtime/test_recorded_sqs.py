"""SQS scenarios that LocalStack's authors recorded against AWS, under the names of their tests."""

import json
from collections import Counter

import pytest

from esm_constructs.runtime import DeliveryWarning
from tests.harness import FIFO, PARTIAL, batches, fail, starts, window
from tests.rules.harness import filters


def counts(runtime):
    records = (record for call in runtime.invocations for record in call.event["Records"])
    return [record["attributes"]["ApproximateReceiveCount"] for record in records]


def dead_letters(runtime):
    return [message.id for message in runtime.queue("Dlq").messages]


def test_sqs_event_source_mapping(sqs):
    runtime, queue = sqs(**window(1))
    queue.send({"foo": "bar"})
    runtime.run_until_idle()
    [call] = runtime.invocations
    [record] = call.event["Records"]
    assert record["md5OfMessageAttributes"] is None
    assert queue.messages == []


def test_message_body_and_attributes_passed_correctly(sqs):
    runtime, queue = sqs(BatchSize=1)
    queue.send("x", attributes={"Title": "The Whistler", "Author": "John Grisham", "WeeksOn": 6})
    runtime.run_until_idle()
    [record] = runtime.invocations[0].event["Records"]
    assert record["md5OfMessageAttributes"] == "d25a6aea97eb8f585bfa92d314504a92"
    assert record["messageAttributes"]["WeeksOn"] == {
        "stringValue": "6",
        "stringListValues": [],
        "binaryListValues": [],
        "dataType": "Number",
    }


def test_failing_lambda_retries_after_visibility_timeout(sqs):
    def fail_once(event, context):
        assert event["Records"][0]["attributes"]["ApproximateReceiveCount"] != "1"

    runtime, queue = sqs(fail_once, queue={"VisibilityTimeout": 5}, BatchSize=1)
    queue.send("x")
    runtime.run_until_idle()
    assert (starts(runtime), counts(runtime)) == ([0, 5], ["1", "2"])


def test_redrive_policy_with_failing_lambda(sqs):
    runtime, queue = sqs(fail, queue={"VisibilityTimeout": 5}, max_receives=2, BatchSize=1)
    sent = queue.send("x")
    runtime.run_for(1)
    assert dead_letters(runtime) == []
    runtime.run_until_idle()
    assert (counts(runtime), dead_letters(runtime)) == (["1", "2"], [sent.id])


def test_report_batch_item_failures(sqs):
    left = Counter(m2=1, m3=1, m4=2)

    def handler(event, context):
        failed = [record for record in event["Records"] if left[record["body"]] > 0]
        left.subtract(record["body"] for record in failed)
        return {"batchItemFailures": [{"itemIdentifier": r["messageId"]} for r in failed]}

    runtime, queue = sqs(handler, queue=FIFO | {"VisibilityTimeout": 8}, max_receives=2, **PARTIAL)
    sent = [queue.send(f"m{n}", group_id="1") for n in (1, 2, 3, 4)]
    runtime.run_until_idle()
    assert batches(runtime) == [["m1", "m2", "m3", "m4"], ["m2", "m3", "m4"]]
    assert counts(runtime)[4:] == ["2"] * 3
    assert dead_letters(runtime) == [sent[3].id]


def test_report_batch_item_failures_on_lambda_error(sqs):
    short = {"queue": {"VisibilityTimeout": 2}, "fn": {"Timeout": 2}}
    runtime, queue = sqs(fail, max_receives=2, **short, **PARTIAL)
    sent = [queue.send("a").id, queue.send("b").id]
    runtime.run_until_idle()
    assert dead_letters(runtime) == sent


def test_report_batch_item_failures_invalid_result_json_batch_fails(sqs):
    response = {"batchItemFailures": [{"foo": "notvalid"}]}
    runtime, queue = sqs(lambda *_: response, max_receives=2, **PARTIAL)
    sent = queue.send("x")
    with pytest.warns(DeliveryWarning, match="has no itemIdentifier"):
        runtime.run_until_idle()
    assert (counts(runtime), dead_letters(runtime)) == (["1", "2"], [sent.id])


def test_report_batch_item_failures_empty_json_batch_succeeds(sqs):
    runtime, queue = sqs(lambda *_: {}, max_receives=1, **PARTIAL)
    queue.send("x")
    runtime.run_for(60)
    assert (batches(runtime), dead_letters(runtime)) == ([["x"]], [])


@pytest.mark.parametrize("size", [15, 100, 1_000, 10_000])
def test_sqs_event_source_mapping_batch_size(sqs, size):
    runtime, queue = sqs(BatchSize=size, **window(10))
    for number in range(15):
        queue.send(number)
    runtime.run_until_idle()
    assert counts(runtime) == ["1"] * 15


def test_sqs_event_source_mapping_batching_reserved_concurrency(sqs):
    runtime, queue = sqs(
        fn={"ReservedConcurrentExecutions": 2},
        BatchSize=20,
        ScalingConfig={"MaximumConcurrency": 2},
        **window(1),
    )
    for number in range(30):
        queue.send(number)
    runtime.run_until_idle()
    assert (len(runtime.invocations), counts(runtime)) == (2, ["1"] * 30)


@pytest.mark.parametrize(
    ("pattern", "kept", "dropped"),
    [
        pytest.param({"k": ["v"]}, {"k": "v"}, {"k": "other"}, id="single"),
        pytest.param({"k": ["v", "w"]}, {"k": "w"}, {"k": "other"}, id="or"),
        pytest.param({"k": ["v"], "l": ["w"]}, {"k": "v", "l": "w"}, {"k": "v"}, id="and"),
        pytest.param({"k": [{"exists": True}]}, {"k": "v"}, {"l": "v"}, id="exists"),
        pytest.param({"k": [{"numeric": [">", 100]}]}, {"k": 101}, {"k": 100}, id="numeric-bigger"),
        pytest.param({"k": [{"numeric": ["<", 100]}]}, {"k": 99}, {"k": 100}, id="numeric-smaller"),
        pytest.param(
            {"k": [{"numeric": [">=", 100, "<", 200]}]}, {"k": 100}, {"k": 200}, id="numeric-range"
        ),
        pytest.param({"k": [{"prefix": "yes"}]}, {"k": "yes-v"}, {"k": "no-v"}, id="prefix"),
        pytest.param({"k": ["v"]}, {"k": "v"}, "plain text", id="valid-json-filter"),
    ],
)
def test_sqs_event_filter(sqs, pattern, kept, dropped):
    runtime, queue = sqs(**window(1), **filters(json.dumps({"body": pattern})))
    lost, delivered = queue.send(dropped), queue.send(kept)
    runtime.run_until_idle()
    assert batches(runtime) == [[json.dumps(kept)]]
    assert (delivered.fate, lost.fate, queue.messages) == ("processed", "filtered", [])
