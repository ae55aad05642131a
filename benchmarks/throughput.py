"""CPU time to send a backlog and drain it, with history kept."""

from benchmarks import floor
from benchmarks.timing import best, ratio
from benchmarks.workload import bodies, template
from esm_constructs.runtime import Runtime

COUNT = 100_000


def sqs(data):
    with Runtime.load(template()) as runtime:
        queue = runtime.queue("Source")
        for body in data:
            last = queue.send(body)
        runtime.run_until_idle()
        assert last.fate == "processed"


def kinesis(data):
    source = template("AWS::Kinesis::Stream", {"ShardCount": 1}, StartingPosition="TRIM_HORIZON")
    with Runtime.load(source) as runtime:
        stream = runtime.stream("Source")
        for body in data:
            last = stream.put(body, partition_key="k")
        runtime.run_until_idle()
        assert last.fate == "processed"


def measure():
    data = bodies(COUNT)
    ours, least = best(lambda: sqs(data)), best(lambda: floor.sqs(data))
    yield f"{COUNT:,} SQS messages, to the floor", ratio(ours, least)
    ours, least = best(lambda: kinesis(data)), best(lambda: floor.kinesis(data))
    yield f"{COUNT:,} Kinesis records, to the floor", ratio(ours, least)
