"""What one `send_message` costs a handler."""

import boto3
from moto import mock_aws

from benchmarks.timing import best, ratio
from benchmarks.workload import template
from esm_constructs.runtime import Runtime

CALLS = 200


def cost():
    sqs = boto3.client("sqs")
    url = sqs.create_queue(QueueName="out")["QueueUrl"]

    def send():
        for _ in range(CALLS):
            sqs.send_message(QueueUrl=url, MessageBody="x" * 256)

    return best(send, repeats=1) / CALLS


def measure():
    with Runtime.load(template(), handlers={"Fn": lambda event, context: cost()}) as runtime:
        runtime.queue("Source").send("go")
        runtime.run_until_idle()
    with mock_aws():
        theirs = cost()
    yield "Under moto, to under the runtime", ratio(theirs, runtime.invocations[0].response)
