import subprocess
import sys

import pytest

from esm_constructs.runtime import (
    InvalidInput,
    InvalidMapping,
    QuietQueueWait,
    TemplateError,
    UnknownName,
)
from tests.harness import sqs_template, starts, window


def test_what_would_not_deploy_does_not_run(sqs):
    with pytest.raises(InvalidMapping, match=r"30 s, less than the 120 s") as refusal:
        sqs(fn={"Timeout": 120})
    assert refusal.value.rule == "visibility-below-timeout"


def test_a_queue_is_found_by_each_of_its_names(load):
    template = sqs_template({"QueueName": "physical"})
    template["Resources"]["Queue"]["Metadata"] = {"aws:cdk:path": "Shop/Sales/Orders/Resource"}
    runtime = load(template)
    names = ["Queue", "Orders", "Sales/Orders", "Shop/Sales/Orders", "physical"]
    assert len({runtime.queue(name).url for name in names}) == 1
    with pytest.raises(UnknownName, match="Did you mean"):
        runtime.queue("Shop/Sales/Ordres")


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"handlers": {"Fun": print}}, UnknownName, "Did you mean Fn"),
        ({"handlers": {"Fn": "index.handler"}}, InvalidInput, "Give a function"),
        ({"durations": {"Fn": -1}}, InvalidInput, "0 or more"),
        ({"parameters": {"Stage": "x"}}, UnknownName, "no parameter Stage"),
        ({"faults": ["duplicate"]}, InvalidInput, "not a fault"),
        ({"faults": [QuietQueueWait("Queue")]}, InvalidInput, "batching window"),
    ],
)
def test_an_option_that_could_do_nothing_is_refused(load, options, error, cause):
    with pytest.raises(error, match=cause):
        load(sqs_template(), **options)


def test_a_parameter_must_be_supplied_if_it_has_no_default(load):
    template = sqs_template(**window({"Ref": "Wait"})) | {
        "Parameters": {"Wait": {"Type": "Number"}}
    }
    with pytest.raises(TemplateError, match="parameter Wait is not known"):
        load(template)
    runtime = load(template, parameters={"Wait": 4})
    runtime.queue("Queue").send("x")
    runtime.run_until_idle()
    assert starts(runtime) == [4]


def test_a_queue_and_a_function_outside_the_template_are_stood_in_for(load):
    template = sqs_template(
        EventSourceArn="arn:aws:sqs:us-east-1:123456789012:theirs", FunctionName="elsewhere"
    )
    runtime = load(template, handlers={"elsewhere": lambda *_: "ran"})
    runtime.queue("theirs").send("x")
    runtime.run_until_idle()
    assert runtime.invocations[0].response == "ran"


def test_a_closed_runtime_keeps_its_history_but_cannot_run(sqs):
    runtime, queue = sqs()
    queue.send("x")
    runtime.run_until_idle()
    runtime.close()
    assert len(runtime.invocations) == 1
    with pytest.raises(InvalidInput, match="closed"):
        runtime.run_for(1)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("runtime", "aws_cdk"),
        ("cli", "boto3"),
        ("pytest_plugin", "boto3"),
        ("pytest_plugin", "yaml"),
    ],
)
def test_importing_loads_nothing_heavy(module, heavy):
    code = f"import sys, esm_constructs.{module}; print({heavy!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
