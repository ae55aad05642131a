"""A whole synth of 200 mappings with our checks, against the stock classes."""

import os
import sys
import tempfile

from benchmarks.timing import ROOT, process, ratio

MAPPINGS = 200


def app(kind):
    import aws_cdk as cdk
    from aws_cdk import aws_lambda as lambda_
    from aws_cdk import aws_sqs as sqs

    if kind == "stock":
        from aws_cdk.aws_lambda_event_sources import SqsEventSource
    else:
        from esm_constructs import SqsMapping
    root = cdk.App()
    for n in range(MAPPINGS):
        if n % 50 == 0:  # A stack holds 500 resources.
            stack = cdk.Stack(root, f"Stack{n}")
        function = lambda_.Function(
            stack,
            f"Fn{n}",
            runtime=lambda_.Runtime.PYTHON_3_13,
            handler="index.handler",
            code=lambda_.Code.from_inline("def handler(event, context): pass"),
        )
        queue = sqs.Queue(stack, f"Queue{n}")
        settings = {"batch_size": 25, "max_batching_window": cdk.Duration.seconds(5)}
        if kind == "stock":
            function.add_event_source(SqsEventSource(queue, **settings))
        else:
            SqsMapping(stack, f"Mapping{n}", function=function, queue=queue, **settings)
    root.synth()


def measure():
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": ROOT, "env": os.environ | {"CDK_OUTDIR": folder}, "check": True}
        times = {"ours": [], "stock": []}
        for _ in range(3):
            for kind, taken in times.items():
                taken.append(process(sys.executable, "-m", __name__, kind, repeats=1, **options))
        yield f"{MAPPINGS} mappings, to the stock classes", ratio(*map(min, times.values()))


if __name__ == "__main__":
    app(sys.argv[1])
