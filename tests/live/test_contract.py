"""Each test runs on the embedded source and on the real one, and both must give the same."""

import base64
import json
from types import SimpleNamespace

import jsonschema
import pytest

from esm_constructs.events import schema
from esm_constructs.runtime import LiveRuntime, Runtime
from tests.harness import PARTIAL, arn, succeed, window
from tests.live.components import FOR_KIND
from tests.rules.harness import filters
from tests.runtime.harness import label, listing, put, sequence_of

EVERY_KIND = pytest.mark.parametrize("kind", FOR_KIND)
UNORDERED = ("sqs", "activemq")


def name(record):
    value = label(record)
    return value.decode() if isinstance(value, bytes) else value


def shape(value):
    """Its keys and types, without its values."""
    if isinstance(value, dict):
        return {key.split("-")[0]: shape(item) for key, item in value.items()}
    return [shape(item) for item in value] if isinstance(value, list) else type(value).__name__


def observed(runtime, kind, count):
    batches = ["".join(map(name, call.records)) for call in runtime.invocations]
    own = [record for record in runtime.records if record.source != "Spare"][:count]
    return SimpleNamespace(
        batches=sorted(batches) if kind in UNORDERED else batches,
        fates={name(record): (record.fate, record.receives) for record in own},
        shape=shape(runtime.invocations[0].event),
    )


@pytest.fixture
def both(real):
    def run(kind, values, make_handler=lambda: succeed, changes=(), **edits):
        template, where = real(kind, changes, **edits)
        with Runtime.load(template, handlers={"Fn": make_handler()}) as virtual:
            put(virtual, kind, *values)
            virtual.run_until_idle()
        with LiveRuntime.load(template, handlers={"Fn": make_handler()}, **where) as live:
            put(live, kind, *values)
            settled = lambda: [r for r in live.records if r.fate != "pending"]  # noqa: E731
            live.wait_until(lambda: len(settled()) == len(values), 40)
        event_kind = {"fifo": "sqs-fifo"}.get(kind, kind)
        jsonschema.validate(live.invocations[0].event, schema(event_kind))
        assert observed(live, kind, len(values)) == observed(virtual, kind, len(values))
        return observed(live, kind, len(values))

    return run


def holds(event, text):
    written = json.dumps(event)
    return f'"{text}"' in written or base64.b64encode(text.encode()).decode() in written


def failing(times):
    def make():
        left = [times]

        def handler(event, context):
            if holds(event, "bad") and left[0]:
                left[0] -= 1
                raise RuntimeError("boom")

        return handler

    return make


@EVERY_KIND
def test_batches_order_and_shape(both, kind):
    changes = {"BatchSize": 1} if kind == "fifo" else {"BatchSize": 3, **window(2)}
    edits = {"Source": {"VisibilityTimeout": 30}} if kind == "sqs" else {}
    assert "".join(both(kind, "abcd", changes=changes, **edits).batches) == "abcd"


@EVERY_KIND
def test_a_failed_record_comes_again(both, kind):
    seen = both(kind, ["a", "bad", "c"], failing(1), {"BatchSize": 1})
    assert seen.fates["bad"] == ("processed", 2)


@pytest.mark.parametrize(
    ("kind", "end"),
    [
        ("sqs", ("dead-lettered", 2)),
        ("fifo", ("dead-lettered", 2)),
        ("kinesis", ("discarded", 2)),
        ("dynamodb", ("discarded", 2)),
        ("activemq", ("dead-lettered", 7)),
    ],
)
def test_a_poison_record_meets_its_end(both, kind, end):
    changes, edits = {"BatchSize": 1}, {}
    if kind in ("sqs", "fifo"):
        policy = {"deadLetterTargetArn": arn("Spare"), "maxReceiveCount": 2}
        edits = {"Source": {"RedrivePolicy": policy}}
    elif kind != "activemq":
        changes["MaximumRetryAttempts"] = 1
    assert both(kind, ["bad", "c"], failing(99), changes, **edits).fates["bad"] == end


@pytest.mark.parametrize(
    ("kind", "key"), [("sqs", "body"), ("kinesis", "data"), ("msk", "value"), ("rabbitmq", "data")]
)
def test_filters(both, kind, key):
    seen = both(kind, ['{"n":1}', '{"n":2}'], changes=filters(json.dumps({key: {"n": [2]}})))
    assert [fate for fate, _ in seen.fates.values()] == ["filtered", "processed"]


def test_a_partial_response_on_a_stream(both):
    def make():
        def handler(event, context):
            return listing(*map(sequence_of, event["Records"][1:-1]))

        return handler

    assert both("kinesis", "abc", make, {"BatchSize": 3, **window(5), **PARTIAL}).batches == [
        "abc",
        "bc",
    ]
