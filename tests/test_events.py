import jsonschema
import pytest
from aws_lambda_powertools.utilities.data_classes import active_mq_event, rabbit_mq_event
from aws_lambda_powertools.utilities.parser import models

from esm_constructs.events import sample_event, schema
from tests.harness import window
from tests.runtime.harness import listing, put

KINDS = ["sqs", "fifo", "kinesis", "dynamodb", "msk", "kafka", "activemq", "rabbitmq", "documentdb"]
BODY = {"id": "é"}


@pytest.mark.parametrize("kind", KINDS)
def test_the_runtimes_events_and_the_samples_fit_their_schema(start, kind):
    name, runtime = (
        kind.replace("fifo", "sqs-fifo"),
        start(kind, changes=window((kind != "fifo" and 1) or 0)),
    )
    put(runtime, kind, "1", "2")
    runtime.run_until_idle()
    for event in (runtime.invocations[0].event, sample_event(name, BODY, BODY)):
        jsonschema.validate(event, schema(name))
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(event | {"Extra": 1}, schema(name))


def test_the_schema_of_a_partial_response():
    valid = jsonschema.Draft202012Validator(schema("partial-response")).is_valid
    assert [valid(listing(id)) for id in ("1", {"partition": "t-0", "offset": 1}, "", 1)] == [
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("sqs", models.SqsModel),
        ("sqs-fifo", models.SqsModel),
        ("kinesis", models.KinesisDataStreamModel),
        ("dynamodb", models.DynamoDBStreamModel),
        ("msk", models.KafkaMskEventModel),
        ("kafka", models.KafkaSelfManagedEventModel),
    ],
)
def test_powertools_parses_it(name, model):
    parsed = model.model_validate(sample_event(name, BODY, {"id": "2"}))
    assert len(getattr(parsed, "Records", None) or parsed.records["sample-0"]) == 2


def test_powertools_reads_a_brokers_event():
    active = active_mq_event.ActiveMQEvent(sample_event("activemq", BODY))
    [[rabbit]] = rabbit_mq_event.RabbitMQEvent(
        sample_event("rabbitmq", BODY)
    ).rmq_messages_by_queue.values()
    [message] = active.messages
    assert message.json_data == rabbit.json_data == BODY
    assert (message.destination_physicalname, rabbit.basic_properties.body_size) == ("sample", 16)
