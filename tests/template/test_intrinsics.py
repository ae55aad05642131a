import pytest

from esm_constructs.errors import TemplateError
from esm_constructs.model.unknown import show
from esm_constructs.template import Assumptions, Project
from tests.harness import arn, resource, write

SECTIONS = {
    "Parameters": {
        "Stage": {"Type": "String", "Default": "prod"},
        "Names": {"Type": "CommaDelimitedList", "Default": "a, b"},
        "Open": {"Type": "String"},
        "Stored": {"Type": "AWS::SSM::Parameter::Value<String>", "Default": "/a/key"},
    },
    "Mappings": {"Sizes": {"prod": {"Batch": 7}}},
    "Conditions": {
        "Prod": {"Fn::Equals": [{"Ref": "Stage"}, "prod"]},
        "Dev": {"Fn::Not": [{"Condition": "Prod"}]},
        "Maybe": {"Fn::Equals": [{"Ref": "Open"}, "x"]},
        "Either": {"Fn::Or": [{"Condition": "Maybe"}, {"Condition": "Prod"}]},
    },
}


def resolved(node, **assumptions):
    resources = {
        "Probe": resource("AWS::SQS::Queue", Value=node),
        "Named": resource("AWS::SQS::Queue", QueueName="jobs"),
    }
    project = Project.open({**SECTIONS, "Resources": resources})
    value = project.resolve(Assumptions(**assumptions)).deployment.resources[0].get("Value")
    return show(value) if isinstance(value, str) else value


@pytest.mark.parametrize(
    ("node", "value"),
    [
        ({"Fn::Sub": "${Stage}-${!Kept}-${Named.QueueName}"}, "prod-${Kept}-jobs"),
        ({"Fn::Sub": ["${A}", {"A": {"Ref": "Stage"}}]}, "prod"),
        ({"Fn::Join": ["-", {"Ref": "Names"}]}, "a-b"),
        ({"Fn::Select": ["5", {"Fn::Split": [":", arn("Named")]}]}, "jobs"),
        ({"Fn::FindInMap": ["Sizes", {"Ref": "Stage"}, "Batch"]}, 7),
        ({"Fn::FindInMap": ["Sizes", "dev", "Batch", {"DefaultValue": 1}]}, 1),
        ({"Fn::If": ["Dev", 1, {"Ref": "AWS::NoValue"}]}, None),
        ({"Fn::If": ["Either", 1, 2]}, 1),
        ({"Fn::If": ["Maybe", 3, 3]}, 3),
        ({"Fn::ToJsonString": {"a": [{"Ref": "Stage"}]}}, '{"a":["prod"]}'),
        ({"Fn::If": ["Maybe", 1, 2]}, "<condition Maybe>"),
        ({"Ref": "Stored"}, "<parameter Stored>"),
        ({"Fn::ImportValue": "Elsewhere"}, "<import Elsewhere>"),
        ({"Fn::Select": "nonsense"}, "<the result of Fn::Select>"),
        (arn("Named"), "arn:aws:sqs:<AWS::Region>:<AWS::AccountId>:jobs"),
    ],
)
def test_resolves_as_far_as_the_template_allows(node, value):
    assert resolved(node) == value


def test_a_supplied_parameter_decides_a_condition():
    assert resolved({"Fn::If": ["Maybe", 1, 2]}, parameters={"Open": "x"}) == 1


def test_fails_on_a_cycle_of_names():
    queues = {
        one: resource("AWS::SQS::Queue", QueueName=arn(other, "QueueName"))
        for one, other in ("AB", "BA")
    }
    with pytest.raises(TemplateError, match="depends on itself"):
        Project.open({"Resources": queues}).resolve(Assumptions())


def test_fails_on_a_stack_that_nests_itself(tmp_path):
    nested = resource("AWS::CloudFormation::Stack", TemplateURL="t.json")
    file = write(tmp_path / "t.json", {"Resources": {"Again": nested}})
    with pytest.raises(TemplateError, match="inside itself"):
        Project.open(file).resolve(Assumptions())
