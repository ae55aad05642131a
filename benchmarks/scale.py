"""What grows with the size of a run, and what does not."""

import gc
import resource
import subprocess
import sys
import time
import tracemalloc

from benchmarks import throughput
from benchmarks.timing import ROOT, best, ratio
from benchmarks.workload import bodies, template
from esm_constructs.runtime import Runtime

SMALL, LARGE, GROUPS = 100_000, 1_000_000, 10_000
SLEEPER = "import time\ndef handler(event, context): time.sleep(400)"


def fifo(data):
    with Runtime.load(template(source={"FifoQueue": True})) as runtime:
        queue = runtime.queue("Source")
        for number, body in enumerate(data):
            last = queue.send(body, group_id=str(number % GROUPS), deduplication_id=str(number))
        runtime.run_until_idle()
        assert last.fate == "processed"


def kept(data, source=None, **options):
    """Bytes for each message, after the run. The bodies were made before."""
    with Runtime.load(template(source=source), **options) as runtime:
        queue = runtime.queue("Source")
        tracemalloc.start()
        for number, body in enumerate(data):
            ids = {"group_id": str(number % GROUPS), "deduplication_id": str(number)}
            queue.send(body, **ids if source else {})
        runtime.run_until_idle()
        gc.collect()
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return f"{size / len(data):,.0f} B"


def idle(source, *spans_s):
    with Runtime.load(source) as runtime:
        runtime.run_for(0)
        return [best(lambda s=s: runtime.run_for(s), 20) for s in spans_s]


def sleepers():
    function = {"Timeout": 900, "Code": {"ZipFile": SLEEPER}}
    source = template(source={"VisibilityTimeout": 5_400}, function=function, BatchSize=1)
    with Runtime.load(source) as runtime:
        for body in bodies(1_300):
            runtime.queue("Source").send(body)
        runtime.run_until_idle()
        peak = runtime.metrics("Mapping")["ConcurrentExecutions"]
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{peak:,} at once, {megabytes:.0f} MB, {time.process_time():.1f} s"


def measure():
    # First, because a child's peak memory starts from its parent's.
    alone = subprocess.run(
        [sys.executable, "-m", __name__], cwd=ROOT, capture_output=True, text=True
    )
    yield "Sleeping handlers, in a process of their own", alone.stdout.strip() or alone.stderr
    shards = template("AWS::Kinesis::Stream", {"ShardCount": 1_000}, StartingPosition="LATEST")
    yield "An idle queue: 14 days to 1 second", ratio(*idle(template(), 14 * 86_400, 1))
    yield "1,000 idle shards: 14 days to 1 second", ratio(*idle(shards, 14 * 86_400, 1))
    small, large = bodies(SMALL), bodies(LARGE)
    yield "Kept for each message, beyond its body", kept(small)
    yield "The same on a FIFO queue", kept(small, {"FifoQueue": True})
    yield "The same with history=1000", kept(small, history=1_000)
    for name, work in (("A backlog", throughput.sqs), (f"{GROUPS:,} FIFO groups", fifo)):
        costs = best(lambda w=work: w(large), 2), best(lambda w=work: w(small), 3)
        yield f"{name}: {LARGE:,} messages to {SMALL:,}", ratio(*costs)


if __name__ == "__main__":
    print(sleepers())
