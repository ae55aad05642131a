"""Whatever it is given, a construct either refuses it or emits what AWS's own models accept."""

import inspect
import tempfile

import aws_cdk as cdk
import botocore.session
import jsonschema
import pytest
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_lambda_event_sources as stock
from botocore.validate import validate_parameters
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER
from hypothesis import given, settings
from hypothesis import strategies as st

from esm_constructs import InvalidMapping
from esm_constructs.checking import check
from esm_constructs.filters import Field, NewImage
from esm_constructs.model.mapping import Mapping
from esm_constructs.rules import ERRORS
from esm_constructs.template import Assumptions, Project
from tests.cdk.harness import function, seconds, template
from tests.cdk.sources import NEEDS, build
from tests.harness import MAPPING

PUBLISHED = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", MAPPING).schema
API = botocore.session.get_session().get_service_model("lambda")

NUMBERS = st.sampled_from([2, 10, 1, 60, 200, 0, -1, 11, 300, 901, 2_001, 10_000, 10_001, 1.5])
DURATIONS = NUMBERS.filter(lambda n: n >= 0).map(seconds)
NAMES = st.sampled_from(["orders", "a.b", "x" * 57, "a b", "", "x", "system.x", "é", "x" * 250])
VALUES = {
    **dict.fromkeys(
        ["batch_size", "max_concurrency", "parallelization_factor", "retry_attempts"], NUMBERS
    ),
    **dict.fromkeys(["max_batching_window", "max_record_age", "tumbling_window"], DURATIONS),
    **dict.fromkeys(
        ["enabled", "bisect_batch_on_error", "report_batch_item_failures"], st.booleans()
    ),
    **dict.fromkeys(["topic", "queue_name", "virtual_host", "consumer_group_id"], NAMES),
    **dict.fromkeys(["database", "collection", "oauth_scope", "oauth_audience"], NAMES),
    "authentication_method": st.sampled_from([*stock.AuthenticationMethod, "OAUTHBEARER_AUTH"]),
    "consumption_mode": st.sampled_from(["Stream", "Queue", "queue"]),
    "filters": st.lists(
        st.sampled_from([Field("a").exists(), NewImage("a").equals(1)]), max_size=2
    ),
    "full_document": st.sampled_from(["UpdateLookup", "Default", "all"]),
    "log_level": st.sampled_from(lambda_.EventSourceMappingLogLevel),
    "metrics_config": st.fixed_dictionaries(
        {"metrics": st.lists(st.sampled_from(lambda_.MetricType))}
    ),
    "on_failure": st.just("failed").map(stock.KafkaDlq),
    "provisioned_poller_config": st.fixed_dictionaries(
        {},
        optional={
            "minimum_pollers": NUMBERS,
            "maximum_pollers": NUMBERS,
            "poller_group_name": NAMES,
        },
    ),
    "starting_position": st.sampled_from(lambda_.StartingPosition),
    "starting_position_timestamp": st.sampled_from([1_700_000_000, 1.7e12]),
    "tags": st.dictionaries(NAMES, NAMES, max_size=2),
}


def for_the_api(properties):
    request = properties | {"Tags": {t["Key"]: t["Value"] for t in properties.get("Tags", ())}}
    if own := request.get("SelfManagedEventSource"):
        servers = own["Endpoints"]["KafkaBootstrapServers"]
        request["SelfManagedEventSource"] = {"Endpoints": {"KAFKA_BOOTSTRAP_SERVERS": servers}}
    return request


@pytest.mark.parametrize("kind", NEEDS)
@settings(max_examples=20)
@given(data=st.data())
def test_refuses_or_emits_a_valid_mapping(kind, data):
    names = sorted(VALUES.keys() & inspect.signature(kind.__init__).parameters.keys())
    chosen = data.draw(st.lists(st.sampled_from(names), max_size=4, unique=True))
    with tempfile.TemporaryDirectory() as folder:
        stack = cdk.Stack(cdk.App(outdir=folder), "Stack")
        try:
            build(
                kind, stack, function(stack), **{n: data.draw(VALUES[n], label=n) for n in chosen}
            )
        except InvalidMapping:
            return
        project = Project.open(template(stack))
    assert check(project, Assumptions(), ERRORS).report.findings == []
    [mapping] = project.resolve(Assumptions(stand_ins=True)).deployment.all(Mapping)
    jsonschema.Draft7Validator(PUBLISHED).validate(mapping.properties)
    shape = API.operation_model("CreateEventSourceMapping").input_shape
    validate_parameters(for_the_api(mapping.properties), shape)
