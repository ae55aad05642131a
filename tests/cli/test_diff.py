import json
from pathlib import Path

import pytest

from tests.harness import arn, resource, window, write
from tests.rules.harness import access, template


@pytest.fixture
def diff(command):
    def run(old, new):
        files = write(Path("old.json"), old), write(Path("new.json"), new)
        findings = json.loads(command("diff", *files, "--format", "json").out)["findings"]
        return {found["rule"]: found["message"] for found in findings}

    return run


def test_a_new_logical_id_collides_and_the_old_one_is_named(diff):
    new = template("sqs", {"FunctionName": arn("Fn")})
    new["Resources"]["Renamed"] = new["Resources"].pop("Mapping")
    assert "Keep the logical id Mapping" in diff(template("sqs"), new)["mapping-already-exists"]


def test_a_changed_position_takes_two_deploys(diff):
    found = diff(template("kinesis"), template("kinesis", {"StartingPosition": "LATEST"}))
    assert "two steps" in found["mapping-already-exists"]
    assert 'from "TRIM_HORIZON" to "LATEST"' in found["immutable-change"]


def test_another_source_replaces_without_colliding(diff):
    new = template(
        "kinesis", {"EventSourceArn": arn("Next")}, Next=resource("AWS::Kinesis::Stream")
    )
    assert list(diff(template("kinesis"), new)) == ["immutable-change"]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("msk", {"Topics": ["views"]}),
        ("msk", {"AmazonManagedKafkaEventSourceConfig": {"ConsumerGroupId": "new"}}),
        ("kafka", {"SelfManagedKafkaEventSourceConfig": {"ConsumptionMode": "Queue"}}),
        ("rabbitmq", access("BASIC_AUTH", VIRTUAL_HOST="/shop")),
    ],
)
def test_what_lambda_cannot_update(diff, kind, change):
    assert "cannot update" in diff(template(kind), template(kind, change))["immutable-change"]


@pytest.mark.parametrize("kind", ["msk", "kafka", "activemq", "documentdb", "sqs", "kinesis"])
def test_removing_a_window_hurts_only_where_the_default_is_500_ms(diff, kind):
    expected = [] if kind in ("sqs", "kinesis") else ["window-removed"]
    assert list(diff(template(kind, window(5)), template(kind))) == expected


def test_respelling_and_tuning_are_harmless(diff):
    new = template("kinesis", {"EventSourceArn": {"Fn::Sub": "${Source.Arn}"}, "BatchSize": 5})
    assert diff(template("kinesis"), new) == {}


def test_a_new_view_type_is_a_new_stream(diff):
    keys_only = {"StreamSpecification": {"StreamViewType": "KEYS_ONLY"}}
    new = template("dynamodb", {"StartingPosition": "LATEST"}, Source=keys_only)
    assert list(diff(template("dynamodb"), new)) == ["immutable-change"]


def test_a_window_that_stays_or_was_never_there_is_not_reported(diff):
    for changes in (window(1), {}):
        assert diff(template("rabbitmq", changes), template("rabbitmq", changes)) == {}
