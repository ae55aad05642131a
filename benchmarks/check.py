"""`esm check` as a whole process, against cfn-lint and against itself at ten times the size."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import process, ratio

BIN = Path(sys.executable).parent


def template(mappings):
    """Queues and functions that share one role, which has a statement for each queue."""
    statements = []
    policy = {"PolicyName": "read", "PolicyDocument": {"Statement": statements}}
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda"}}
    role = {"AssumeRolePolicyDocument": {"Statement": [trust]}, "Policies": [policy]}
    resources = {"Role": {"Type": "AWS::IAM::Role", "Properties": role}}
    for n in range(mappings):
        queue = {"Fn::GetAtt": [f"Queue{n}", "Arn"]}
        statements.append({"Effect": "Allow", "Action": "sqs:*", "Resource": queue})
        function = {
            "Runtime": "python3.13",
            "Handler": "index.handler",
            "Code": {"ZipFile": "def handler(event, context): pass"},
            "Role": {"Fn::GetAtt": ["Role", "Arn"]},
        }
        mapping = {
            "EventSourceArn": queue,
            "FunctionName": {"Ref": f"Fn{n}"},
            "FilterCriteria": {"Filters": [{"Pattern": json.dumps({"body": {"n": [n]}})}]},
        }
        resources[f"Queue{n}"] = {"Type": "AWS::SQS::Queue"}
        resources[f"Fn{n}"] = {"Type": "AWS::Lambda::Function", "Properties": function}
        resources[f"Mapping{n}"] = {
            "Type": "AWS::Lambda::EventSourceMapping",
            "Properties": mapping,
        }
    return {"Resources": resources}


def measure():
    with tempfile.TemporaryDirectory() as folder:
        files = {size: Path(folder, f"{size}.json") for size in (1, 500, 5_000)}
        for size, file in files.items():
            file.write_text(json.dumps(template(size), indent=1))

        def ours(size, repeats):
            return process(BIN / "esm", "check", files[size], repeats=repeats, check=True)

        yield (
            "cfn-lint to esm check, one mapping",
            ratio(process(BIN / "cfn-lint", files[1]), ours(1, 5)),
        )
        yield "5,000 mappings to 500", ratio(ours(5_000, 2), ours(500, 3))
