"""Our limits against AWS's own models, so that we notice when AWS moves one."""

import botocore.session
import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from esm_constructs.model import limits, mapping, matrix, schema

API = botocore.session.get_session().get_service_model("lambda")
CREATE = API.operation_model("CreateEventSourceMapping").input_shape
PUBLISHED = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", mapping.TYPE).schema


def shape(path):
    found = CREATE
    for step in path.split("."):
        found = found.member if step == "[]" else found.members[step]
    return found


@pytest.mark.parametrize(
    ("path", "low", "high"),
    [
        ("BatchSize", *[limits.BATCH_SIZE] * 2),
        ("MaximumBatchingWindowInSeconds", *[limits.BATCHING_WINDOW] * 2),
        ("ParallelizationFactor", *[limits.PARALLELIZATION] * 2),
        ("TumblingWindowInSeconds", *[limits.TUMBLING_WINDOW] * 2),
        ("ScalingConfig.MaximumConcurrency", *[limits.MAX_CONCURRENCY] * 2),
        ("SourceAccessConfigurations", *[limits.ACCESS_ENTRIES] * 2),
        ("ProvisionedPollerConfig.MinimumPollers", *[limits.KAFKA_MIN_POLLERS] * 2),
        (
            "ProvisionedPollerConfig.MaximumPollers",
            limits.KAFKA_MAX_POLLERS,
            limits.SQS_MAX_POLLERS,
        ),
        ("ProvisionedPollerConfig.PollerGroupName", *[limits.POLLER_GROUP] * 2),
        ("Queues.[]", *[limits.BROKER_QUEUE] * 2),
        ("SourceAccessConfigurations.[].URI", *[limits.ACCESS_URI] * 2),
        ("SelfManagedKafkaEventSourceConfig.ConsumerGroupId", *[limits.CONSUMER_GROUP] * 2),
        ("DocumentDBEventSourceConfig.DatabaseName", *[limits.DATABASE] * 2),
        ("DocumentDBEventSourceConfig.CollectionName", *[limits.COLLECTION] * 2),
        ("DestinationConfig.OnFailure.Destination", *[limits.DESTINATION] * 2),
    ],
)
def test_bounds(path, low, high):
    assert (shape(path).metadata["min"], shape(path).metadata["max"]) == (low.low, high.high)


def test_upper_bounds():
    ours = {
        "MaximumRetryAttempts": limits.RETRY_ATTEMPTS.high,
        "MaximumRecordAgeInSeconds": limits.RECORD_AGE.high,
        "Topics.[]": limits.TOPIC.high,
        "FilterCriteria.Filters.[].Pattern": limits.PATTERN_LENGTH,
    }
    assert ours == {path: shape(path).metadata["max"] for path in ours}


def outline(node):
    if "$ref" in node:
        return outline(PUBLISHED["definitions"][node["$ref"].rpartition("/")[2]])
    if "properties" in node:
        skipped = ("OnSuccess", "Id", "EventSourceMappingArn")
        return {k: outline(v) for k, v in node["properties"].items() if k not in skipped}
    return [outline(node["items"])] if "items" in node else set(node.get("enum", ()))


def test_properties_and_words_are_cloudformations():
    positions = {"StartingPosition": set(shape("StartingPosition").enum)}
    assert outline(schema.PROPERTIES) == outline(PUBLISHED) | positions


def test_create_only_properties():
    assert {f"/properties/{key}" for key in matrix.CREATE_ONLY} == {
        *PUBLISHED["createOnlyProperties"]
    }
