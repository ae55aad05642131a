"""Small factories for stacks, and readers of what they synthesize."""

import aws_cdk as cdk
from aws_cdk import aws_lambda as lambda_

from tests.harness import MAPPING

seconds = cdk.Duration.seconds


def function(scope, id="Fn", **settings):
    code = lambda_.Code.from_inline("def handler(event, context): return 'ran'")
    runtime = lambda_.Runtime.PYTHON_3_13
    return lambda_.Function(
        scope, id, runtime=runtime, handler="index.handler", code=code, **settings
    )


def template(stack):
    return stack.node.root.synth().get_stack_artifact(stack.artifact_id).template


def resources(stack, kind):
    found = template(stack)["Resources"].items()
    return {id: body for id, body in found if body["Type"] == kind}


def properties(stack):
    """Of the stack's one mapping."""
    [mapping] = resources(stack, MAPPING).values()
    return mapping["Properties"]


def actions(stack):
    policies = resources(stack, "AWS::IAM::Policy").values()
    statements = (s for p in policies for s in p["Properties"]["PolicyDocument"]["Statement"])
    listed = (s["Action"] if isinstance(s["Action"], list) else [s["Action"]] for s in statements)
    return {action for some in listed for action in some}


def acknowledge(scope, rule):
    cdk.Validations.of(scope).acknowledge(cdk.Acknowledgment(id=f"esm::{rule}", reason="A test"))
