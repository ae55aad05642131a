"""One test for each statement about SQS in the Lambda guide's pages on mappings and on SQS."""

import hashlib
import json

import boto3
import pytest

from esm_constructs.runtime import InvalidMapping, QuietQueueWait
from tests.harness import FIFO, PARTIAL, batches, fail, failing, starts, window

MIB = 1024 * 1024
PATIENT = {"VisibilityTimeout": 600}


def send_at(runtime, queue, times, body="x"):
    for time in times:
        if time > runtime.now_s:
            runtime.run_for(time - runtime.now_s)
        queue.send(body)


def summary(runtime):
    return [(c.started_s, len(c.records), c.closed_by) for c in runtime.invocations]


def test_diagram_the_window_closes_at_47_s_with_five_records(sqs):
    runtime, queue = sqs(queue=PATIENT, **window(40))
    send_at(runtime, queue, [7, 15, 22, 30, 41])
    runtime.run_until_idle()
    assert summary(runtime) == [(47, 5, "window")]


def test_diagram_the_tenth_record_closes_the_batch_early(sqs):
    runtime, queue = sqs(queue=PATIENT, **window(40))
    send_at(runtime, queue, range(7, 27, 2))
    runtime.run_until_idle()
    assert summary(runtime) == [(25, 10, "size")]


def test_diagram_the_payload_limit_closes_the_batch_early(sqs):
    runtime, queue = sqs(queue=PATIENT, **window(40))
    send_at(runtime, queue, [7, 10, 13, 16, 19, 22], "x" * MIB)
    runtime.run_until_idle()
    assert summary(runtime) == [(22, 5, "payload"), (62, 1, "window")]


def test_the_payload_limit_counts_the_serialized_event(sqs):
    runtime, queue = sqs(queue=PATIENT, **window(1))
    for _ in range(4):
        queue.send('"' * MIB)  # Each quote is escaped, so each takes two bytes.
    runtime.run_until_idle()
    assert [len(batch) for batch in batches(runtime)] == [2, 2]


def test_the_default_window_is_0_so_a_lone_message_goes_at_once(sqs):
    runtime, queue = sqs()
    send_at(runtime, queue, [3])
    runtime.run_until_idle()
    assert summary(runtime) == [(3, 1, "window")]


def test_the_default_batch_is_up_to_10_messages_with_one_invocation_each(sqs):
    runtime, queue = sqs()
    send_at(runtime, queue, [0] * 23)
    runtime.run_until_idle()
    assert summary(runtime) == [(0, 10, "size"), (0, 10, "size"), (0, 3, "window")]


def test_the_smallest_batch_is_1(sqs):
    runtime, queue = sqs(BatchSize=1)
    send_at(runtime, queue, [0, 0])
    runtime.run_until_idle()
    assert summary(runtime) == [(0, 1, "size")] * 2
    with pytest.raises(InvalidMapping, match="BatchSize is 0"):
        sqs(BatchSize=0)


def test_a_window_buffers_for_up_to_five_minutes(sqs):
    runtime, queue = sqs(queue=PATIENT, **window(300))
    send_at(runtime, queue, [0, 299])
    runtime.run_until_idle()
    assert summary(runtime) == [(300, 2, "window")]


@pytest.mark.parametrize("seconds", [-1, 0.5, 301])
def test_a_window_is_0_to_300_whole_seconds(sqs, seconds):
    with pytest.raises(InvalidMapping) as refusal:
        sqs(**window(seconds))
    assert refusal.value.rule == "batching-window-range"


def test_the_next_window_starts_when_the_previous_invocation_ends(sqs):
    runtime, queue = sqs(duration=2, **window(10))
    send_at(runtime, queue, [0, 15])
    runtime.run_until_idle()
    assert starts(runtime) == [10, 22]


def test_a_quiet_queue_may_wait_20_s_even_with_a_shorter_window(sqs):
    runtime, queue = sqs(faults=[QuietQueueWait("Queue")], **window(5))
    queue.send("x")
    runtime.run_until_idle()
    assert starts(runtime) == [20]


def test_invocation_is_synchronous_and_success_deletes_the_batch(sqs):
    runtime, queue = sqs(duration=2)
    sent = [queue.send("a"), queue.send("b")]
    runtime.run_for(1.999)
    assert queue.messages == sent
    runtime.run_for(0.001)
    assert queue.messages == []
    assert [record.fate for record in sent] == ["processed"] * 2


def test_received_messages_stay_in_the_queue_but_hidden(sqs):
    runtime, queue = sqs(duration=2)
    queue.send("a")
    runtime.run_for(1)
    client = runtime.client("sqs")
    assert "Messages" not in client.receive_message(QueueUrl=queue.url)
    counts = client.get_queue_attributes(QueueUrl=queue.url, AttributeNames=["All"])["Attributes"]
    assert counts["ApproximateNumberOfMessagesNotVisible"] == "1"


def test_an_error_returns_the_whole_batch_after_the_visibility_timeout(sqs):
    runtime, queue = sqs(fail)
    queue.send("good")
    queue.send("bad")
    runtime.run_for(31)
    assert starts(runtime) == [0, 30]
    assert batches(runtime) == [["good", "bad"]] * 2


def test_delivery_is_at_least_once_so_a_handled_message_can_come_again(sqs):
    handled = []

    def handler(event, context):
        handled.extend(record["body"] for record in event["Records"])
        if len(handled) == 1:
            raise ConnectionError

    runtime, queue = sqs(handler)
    record = queue.send("charge")
    runtime.run_until_idle()
    assert (handled, record.fate) == (["charge", "charge"], "processed")


def test_reporting_item_failures_keeps_the_others_from_repeating(sqs):
    runtime, queue = sqs(failing("bad"), **PARTIAL)
    queue.send("good")
    queue.send("bad")
    runtime.run_for(30)
    assert batches(runtime) == [["good", "bad"], ["bad"]]


def test_delete_message_keeps_a_handled_message_from_repeating(sqs):
    def handler(event, context):
        for record in event["Records"]:
            if record["body"] == "bad":
                raise ValueError
            boto3.client("sqs").delete_message(
                QueueUrl=queue.url, ReceiptHandle=record["receiptHandle"]
            )

    runtime, queue = sqs(handler)
    good = queue.send("good")
    queue.send("bad")
    runtime.run_for(30)
    assert batches(runtime) == [["good", "bad"], ["bad"]]
    assert good.fate == "processed"


def test_a_standard_event_has_exactly_the_keys_and_casing_of_the_sample(sqs):
    runtime, queue = sqs()
    sent = queue.send("Test message.")
    runtime.run_for(0)
    event = runtime.invocations[0].event
    [record] = event["Records"]
    expected = {
        "messageId": sent.id,
        "receiptHandle": record["receiptHandle"],
        "body": "Test message.",
        "attributes": {
            "ApproximateReceiveCount": "1",
            "SentTimestamp": "1767225600000",
            "SenderId": record["attributes"]["SenderId"],
            "ApproximateFirstReceiveTimestamp": "1767225600000",
        },
        "messageAttributes": {},
        "md5OfBody": "e4e68fb7bd0e697a0ae8f1bb342846b3",
        "eventSource": "aws:sqs",
        "eventSourceARN": queue.arn,
        "awsRegion": "us-east-1",
    }
    assert json.dumps(event) == json.dumps({"Records": [expected]})


def test_a_fifo_record_adds_deduplication_and_sequencing_attributes(sqs):
    runtime, queue = sqs(queue=FIFO)
    queue.send("a", group_id="1")
    queue.send("b", group_id="1", deduplication_id="given")
    runtime.run_for(0)
    first, second = (r["attributes"] for r in runtime.invocations[0].event["Records"])
    assert (first["MessageGroupId"], len(first)) == ("1", 7)
    assert first["MessageDeduplicationId"] == hashlib.sha256(b"a").hexdigest()
    assert second["MessageDeduplicationId"] == "given"
    assert int(first["SequenceNumber"]) < int(second["SequenceNumber"])
    assert queue.arn.endswith(".fifo")
