import aws_cdk as cdk
import pytest
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs

from esm_constructs import InvalidMapping, SqsFifoMapping, SqsMapping
from tests.cdk.harness import acknowledge, actions, properties, resources, seconds
from tests.harness import MAPPING, arn

Pollers = lambda_.ProvisionedPollerConfig


def mapped(stack, fn, fifo=False, **settings):
    queue = sqs.Queue(stack, "Queue", fifo=fifo or None)
    construct = SqsFifoMapping if fifo else SqsMapping
    return construct(stack, "Mapping", function=fn, queue=queue, **settings)


def test_only_what_was_set_is_emitted_under_a_fixed_logical_id(stack, fn):
    mapped(stack, fn)
    [(logical_id, mapping)] = resources(stack, MAPPING).items()
    assert logical_id == "MappingE24B359D"
    assert mapping["Properties"] == {
        "EventSourceArn": arn("Queue4A7E3555"),
        "FunctionName": {"Ref": "Fn9270CBC0"},
    }
    assert mapping["DependsOn"] == list(resources(stack, "AWS::IAM::Policy"))


def test_every_setting_is_emitted(stack, fn):
    mapped(
        stack,
        fn,
        batch_size=10_000,
        max_batching_window=cdk.Duration.minutes(5),
        report_batch_item_failures=True,
        max_concurrency=1_000,
        metrics_config=lambda_.MetricsConfig(metrics=[lambda_.MetricType.EVENT_COUNT]),
        enabled=False,
    )
    assert (
        properties(stack).items()
        > {
            "BatchSize": 10_000,
            "MaximumBatchingWindowInSeconds": 300,
            "FunctionResponseTypes": ["ReportBatchItemFailures"],
            "ScalingConfig": {"MaximumConcurrency": 1_000},
            "MetricsConfig": {"Metrics": ["EventCount"]},
            "Enabled": False,
        }.items()
    )


def test_provisioned_mode_lifts_the_fifo_limits_and_allows_5000_pollers(stack, fn):
    pollers = Pollers(minimum_pollers=2, maximum_pollers=5_000)
    window = seconds(1)
    mapped(
        stack,
        fn,
        True,
        batch_size=100,
        max_batching_window=window,
        provisioned_poller_config=pollers,
    )
    assert properties(stack)["ProvisionedPollerConfig"]["MaximumPollers"] == 5_000


def test_the_role_may_consume_that_queue_and_use_its_key(stack, fn):
    queue = sqs.Queue(stack, "Queue", encryption_master_key=kms.Key(stack, "Key"))
    SqsMapping(stack, "Mapping", function=fn, queue=queue)
    names = "ChangeMessageVisibility DeleteMessage GetQueueAttributes GetQueueUrl ReceiveMessage"
    assert actions(stack) == {"kms:Decrypt", *(f"sqs:{name}" for name in names.split())}


@pytest.mark.parametrize(
    ("settings", "rule", "words"),
    [
        ({"batch_size": 0}, "batch-size-range", "batch_size is 0; AWS allows 1 to 10,000"),
        ({"batch_size": 10_001}, "batch-size-range", "Set it to 10000 or less"),
        ({"batch_size": 2.5}, "batch-size-range", "not a whole number"),
        ({"batch_size": "5"}, "batch-size-range", "whole number"),
        ({"batch_size": 11}, "sqs-batch-needs-window", "no batching window"),
        ({"max_batching_window": seconds(301)}, "batching-window-range", "0 to 300 seconds"),
        ({"max_batching_window": cdk.Duration.millis(500)}, "batching-window-range", "whole"),
        ({"max_batching_window": 5}, "batching-window-range", "Duration.seconds(5)"),
        ({"fifo": True, "batch_size": 11}, "fifo-batch-size", "provisioned_poller_config"),
        ({"fifo": True, "max_batching_window": seconds(1)}, "fifo-window", "Remove the window"),
        ({"max_concurrency": 1}, "max-concurrency-range", "max_concurrency is 1"),
        ({"provisioned_poller_config": Pollers(minimum_pollers=1)}, "poller-range", "2 to 200"),
        (
            {"provisioned_poller_config": {"minimum_pollers": 9, "maximum_pollers": 3}},
            "poller-order",
            "minimum_pollers is 9",
        ),
        (
            {"max_concurrency": 5, "provisioned_poller_config": Pollers(minimum_pollers=2)},
            "scaling-mode-conflict",
            "only one",
        ),
    ],
)
def test_fails_at_the_call_in_the_callers_words(stack, fn, settings, rule, words):
    with pytest.raises(InvalidMapping, match=r"^Stack/Mapping: ") as refusal:
        mapped(stack, fn, **settings)
    assert refusal.value.rule == rule
    assert words in str(refusal.value)
    assert stack.node.try_find_child("Mapping") is None


@pytest.mark.parametrize(("construct", "fifo"), [(SqsMapping, True), (SqsFifoMapping, None)])
def test_fails_on_the_other_kind_of_queue(stack, fn, construct, fifo):
    with pytest.raises(InvalidMapping, match=r"Stack/Queue is a .* queue\. Use Sqs"):
        construct(stack, "Mapping", function=fn, queue=sqs.Queue(stack, "Queue", fifo=fifo))


def test_fails_with_a_window_on_an_imported_queue_that_is_said_to_be_fifo(stack, fn):
    queue = sqs.Queue.from_queue_arn(stack, "Queue", cdk.Fn.import_value("QueueArn"))
    with pytest.raises(InvalidMapping) as refusal:
        SqsFifoMapping(stack, "Mapping", function=fn, queue=queue, max_batching_window=seconds(1))
    assert refusal.value.rule == "fifo-window"


def test_tokens_pass(stack, fn):
    number = cdk.CfnParameter(stack, "N", type="Number").value_as_number
    mapped(
        stack, fn, batch_size=number, max_batching_window=seconds(number), max_concurrency=number
    )
    assert properties(stack)["MaximumBatchingWindowInSeconds"] == {"Ref": "N"}


def test_a_limit_can_be_acknowledged(stack, fn):
    acknowledge(stack, "max-concurrency-range")
    mapped(stack, fn, max_concurrency=2_000)
    assert properties(stack)["ScalingConfig"] == {"MaximumConcurrency": 2_000}
