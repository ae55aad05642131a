"""Each construct with the least that it needs."""

from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sqs as sqs

import esm_constructs as esm

OLDEST = {"starting_position": lambda_.StartingPosition.TRIM_HORIZON}
KEY = dynamodb.Attribute(name="id", type=dynamodb.AttributeType.STRING)
VIEW = dynamodb.StreamViewType.NEW_AND_OLD_IMAGES


def table(scope, id="Table"):
    return dynamodb.Table(scope, id, partition_key=KEY, stream=VIEW)


def _secret(scope):
    return {"secret": secretsmanager.Secret(scope, "Secret")}


def _arn(scope, service, resource):
    return scope.format_arn(service=service, resource=resource)


def _broker(scope):
    return {"broker_arn": _arn(scope, "mq", "broker:b:b-1"), "queue_name": "q", **_secret(scope)}


NEEDS = {
    esm.SqsMapping: lambda s: {"queue": sqs.Queue(s, "Queue")},
    esm.SqsFifoMapping: lambda s: {"queue": sqs.Queue(s, "Queue", fifo=True)},
    esm.KinesisMapping: lambda s: {"stream": kinesis.Stream(s, "Stream"), **OLDEST},
    esm.DynamoDbMapping: lambda s: {"table": table(s), **OLDEST},
    esm.MskMapping: lambda s: (
        {"cluster_arn": _arn(s, "kafka", "cluster/c/1"), "topic": "clicks"} | OLDEST
    ),
    esm.KafkaMapping: lambda s: {"bootstrap_servers": ["a:9092"], "topic": "clicks"} | _secret(s),
    esm.ActiveMqMapping: _broker,
    esm.RabbitMqMapping: _broker,
    esm.DocumentDbMapping: lambda s: (
        {"cluster_arn": _arn(s, "rds", "cluster:c"), "database": "shop"} | OLDEST | _secret(s)
    ),
}


def build(kind, stack, fn, **settings):
    return kind(stack, "Mapping", function=fn, **NEEDS[kind](stack) | settings)
