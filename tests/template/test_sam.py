"""Our expansion of SAM, against AWS's own translator."""

import copy
import json
from unittest.mock import Mock

import pytest
from samtranslator.model.exceptions import InvalidDocumentException
from samtranslator.translator.transform import transform

from esm_constructs.model.function import Function
from esm_constructs.model.mapping import Mapping
from esm_constructs.template import Assumptions, Project
from tests.harness import arn, corpus, resource, write
from tests.rules.harness import ACCOUNT, REGION, SECRET, access, broken, literal, report

START = {"StartingPosition": "LATEST"}
TOPIC = {"Topics": ["clicks"], "ConsumerGroupId": "group", **START}
VPC = {"VPC_SUBNET": "subnet:subnet-1", "VPC_SECURITY_GROUP": "security_group:sg-1"}
FAILURES = {"DestinationConfig": {"OnFailure": {"Type": "SQS", "Destination": arn("Queue")}}}
EVENTS = {
    "SQS": {"Queue": arn("Queue"), "BatchSize": 5, "ScalingConfig": {"MaximumConcurrency": 2}},
    "SNS": {"Topic": literal("sns", "news"), "SqsSubscription": True},
    "Kinesis": {"Stream": literal("kinesis", "stream/s"), **START, **FAILURES},
    "DynamoDB": {"Stream": literal("dynamodb", "table/t/stream/1"), **START},
    "MSK": {"Stream": literal("kafka", "cluster/c/1"), **TOPIC, **access("SASL_SCRAM_512_AUTH")},
    "SelfManagedKafka": {"KafkaBootstrapServers": ["a:1"], **TOPIC, **access("BASIC_AUTH", **VPC)},
    "MQ": {"Broker": literal("mq", "broker:b:1"), "Queues": ["q"], **access("BASIC_AUTH")},
    "DocumentDB": {"Cluster": literal("rds", "cluster:c"), "DatabaseName": "d", **START}
    | access("BASIC_AUTH"),
}


def sam(kind="SQS", globals_=None, **function):
    code = {"InlineCode": "def handler(event, context): return 'ran'", "Handler": "index.handler"}
    events = {"Events": {"In": {"Type": kind, "Properties": EVENTS[kind]}}}
    return {
        "Transform": "AWS::Serverless-2016-10-31",
        "Globals": {"Function": {"Runtime": "python3.13", **(globals_ or {})}},
        "Resources": {
            "Queue": resource("AWS::SQS::Queue"),
            "Fn": resource("AWS::Serverless::Function", **code | events | function),
        },
    }


@pytest.fixture(autouse=True)
def region(monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", REGION)


def translated(template):
    return transform(copy.deepcopy(template), {}, Mock(load=dict))


def meaning(template):
    """Each mapping and function, and what the rules make of them."""
    assumed = Assumptions(REGION, ACCOUNT, stand_ins=True)
    deployment = Project.open(template).resolve(assumed).deployment
    mappings = {m.logical_id: m.properties for m in deployment.all(Mapping)}
    for properties in mappings.values():
        properties.pop("Tags", None)
    timeouts = {f.logical_id: f.get("Timeout") for f in deployment.all(Function)}
    return (
        mappings,
        timeouts,
        {(f.resource.logical_id, f.rule.name) for f in report(template).findings},
    )


@pytest.mark.parametrize("kind", EVENTS)
@pytest.mark.parametrize("function", [{}, {"AutoPublishAlias": "live"}])
def test_an_event_means_what_it_does_to_sam(kind, function):
    template = sam(kind, {"Timeout": 40}, **function)
    assert meaning(template) == meaning(translated(template))


def test_public_templates_mean_what_they_do_to_sam():
    compared = 0
    for entry in json.loads(corpus("templates", "index.json").read_text()):
        template = Project.open(corpus("templates", entry["file"])).units[0].template
        for body in template["Resources"].values():
            if "CodeUri" in (properties := body.get("Properties") or {}):
                properties["CodeUri"] = "s3://bucket/key"
        try:
            theirs = "Serverless" in str(template.get("Transform")) and translated(template)
        except InvalidDocumentException:
            continue  # It has to be packaged first.
        if theirs:
            compared += 1
            assert meaning(template) == meaning(theirs), entry["file"]
    assert compared > 40


def test_a_timeout_in_globals_counts():
    assert "visibility-below-timeout" in broken(sam(globals_={"Timeout": 120}))
    assert "visibility-below-timeout" not in broken(sam(globals_={"Timeout": 120}, Timeout=30))


def test_sam_does_not_grant_a_scram_secret_but_a_policy_template_does():
    policy = {"AWSSecretsManagerGetSecretValuePolicy": {"SecretArn": SECRET}}
    assert "role-cannot-read-source" in broken(sam("MSK"))
    assert "role-cannot-read-source" not in broken(sam("MSK", Policies=[policy]))


def test_a_connector_leaves_the_role_undecided():
    template = sam("MSK")
    template["Resources"]["Fn"]["Connectors"] = {"C": {"Properties": {"Destination": {"Id": "X"}}}}
    assert "role-cannot-read-source" in {each.rule.name for each in report(template).undecided}


def test_a_project_runs(load, tmp_path):
    write(tmp_path / "src/app.py", "def main(event, context): return context.invoked_function_arn")
    template = sam(Handler="app.main", CodeUri="src/", AutoPublishAlias="live")
    del template["Resources"]["Fn"]["Properties"]["InlineCode"]
    runtime = load(write(tmp_path / "template.json", template))
    runtime.queue("Queue").send("x")
    runtime.run_until_idle()
    assert runtime.invocations[0].response.endswith(":live")


def test_a_loop_declares_a_mapping_for_each_turn():
    links = {"EventSourceArn": arn("Queue${Name}"), "FunctionName": {"Ref": "Name"}, "BatchSize": 0}
    body = {
        "Queue${Name}": resource("AWS::SQS::Queue"),
        "Mapping${Name}": resource("AWS::Lambda::EventSourceMapping", **links),
    }
    template = {"Resources": {"Fn::ForEach::Each": ["Name", ["A", "B"], body]}}
    errors = [f.resource.logical_id for f in report(template).findings if f.severity == "error"]
    assert errors == ["MappingA", "MappingB"]
