import aws_cdk as cdk
import pytest
from aws_cdk import aws_lambda_event_sources as stock
from aws_cdk import aws_sqs as sqs

from esm_constructs import MappingChecks, SqsMapping
from tests.cdk.harness import acknowledge, function, properties, seconds


def report_of(stack):
    with pytest.raises(RuntimeError) as failure:
        stack.node.root.synth()
    return " ".join(str(failure.value).split())


def slow_function(scope):
    return function(scope, timeout=seconds(120))


def test_fails_when_visibility_is_below_the_timeout_behind_an_alias(stack):
    alias = slow_function(stack).add_alias("live")
    SqsMapping(stack, "Mapping", function=alias, queue=sqs.Queue(stack, "Queue"))
    assert "Stack/Queue is 30 s, less than the 120 s timeout of Stack/Fn" in report_of(stack)


def test_it_sees_overrides_that_the_objects_hide(stack):
    queue = sqs.Queue(stack, "Queue")
    queue.node.default_child.add_property_override("VisibilityTimeout", 120)
    SqsMapping(stack, "Mapping", function=slow_function(stack), queue=queue)
    assert "EventSourceArn" in properties(stack)


def test_fails_on_a_duplicate_mapping(stack, fn):
    queue = sqs.Queue(stack, "Queue")
    SqsMapping(stack, "One", function=fn, queue=queue)
    SqsMapping(stack, "Two", function=fn, queue=queue)
    assert "Stack/One already maps this source" in report_of(stack)


def test_fails_on_a_dead_letter_queue_of_the_other_type(stack, fn):
    dead = sqs.DeadLetterQueue(queue=sqs.Queue(stack, "Dlq", fifo=True), max_receive_count=5)
    SqsMapping(stack, "M", function=fn, queue=sqs.Queue(stack, "Queue", dead_letter_queue=dead))
    assert "dlq-type-mismatch" in report_of(stack)


@pytest.mark.parametrize("place", ["stack", "nested", "stage"])
def test_fails_across_stacks_and_stages(stack, place):
    scope = cdk.Stage(stack.node.root, "Prod") if place == "stage" else stack.node.root
    home = cdk.Stack(scope, "Queues")
    other = cdk.NestedStack(home, "Workers") if place == "nested" else cdk.Stack(scope, "Workers")
    SqsMapping(other, "Mapping", function=slow_function(other), queue=sqs.Queue(home, "Queue"))
    assert "visibility-below-timeout" in report_of(stack)


def test_one_line_checks_stock_mappings_too(stack):
    slow_function(stack).add_event_source(stock.SqsEventSource(sqs.Queue(stack, "Queue")))
    cdk.Validations.of(stack.node.root).add_plugins(MappingChecks())
    assert "visibility-below-timeout" in report_of(stack)


def test_adding_it_to_an_app_that_has_it_repeats_no_finding(stack):
    SqsMapping(stack, "Mapping", function=slow_function(stack), queue=sqs.Queue(stack, "Queue"))
    cdk.Validations.of(stack.node.root).add_plugins(MappingChecks())
    assert report_of(stack).count("less than the 120 s") == 1


def test_an_acknowledged_fault_synthesizes_and_runs(stack, load):
    queue = sqs.Queue(stack, "Queue")
    mapping = SqsMapping(stack, "Mapping", function=slow_function(stack), queue=queue)
    acknowledge(mapping, "visibility-below-timeout")
    runtime = load(stack)
    runtime.queue("Queue").send("x")
    runtime.run_until_idle()
    assert runtime.invocations[0].response == "ran"
