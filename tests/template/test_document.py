import pytest

from esm_constructs.errors import TemplateError
from esm_constructs.template import Assumptions, Project
from esm_constructs.template.document import Document

YAML = "Resources:\n  Queue:\n    Type: AWS::SQS::Queue\n    Properties:\n      DelaySeconds: '5'\n"
JSON = '{"Resources": {"Queue": {"Type": "AWS::SQS::Queue", "Properties": {"DelaySeconds": 5}}}}'
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Project.open(tmp_path / name).resolve(Assumptions()).deployment


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", "\ufeff" + YAML.replace("\n", "\r\n\r\n")),
        ("t.yaml", YAML.replace("Properties:", "Properties:\n      DelaySeconds: 1")),
        ("t.yaml", JSON),
        ("t.json", "\ufeff" + JSON),
        ("t.template", JSON),
        ("t.template", YAML),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, text):
    assert read(tmp_path, name, text).resources[0].delay_s == 5


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.yaml", "Resources:\n  a: [\n b: c", r"t\.yaml:\d+:\d+: not valid YAML"),
        ("t.json", '{"Resources":\n {,}}', r"t\.json:2:3: not valid JSON"),
        ("t.yaml", "name: ci", "not a CloudFormation template"),
        ("t.yaml", "", "not a CloudFormation template"),
        ("t.yaml", "Resources:\n  Queue:\n  Type: x", r"t\.yaml:2: resource Queue has no Type"),
        ("t.yaml", b"a: caf\xe9", "Save it as UTF-8"),
        ("t.yaml", BOMB, "aliases expanded"),
        ("t.yaml", "a: &a [*a]", "aliases expanded"),
        ("t.yaml", "[" * 150 + "]" * 150, "nested deeper"),
        ("t.yaml", "[" * 50_000, "nest"),
        ("t.json", "[" * 50_000, "nested deeper"),
    ],
    ids=lambda value: f"{value!r:.30}",
)
def test_fails_with_the_place_and_the_cause(tmp_path, name, text, cause):
    with pytest.raises(TemplateError, match=cause):
        read(tmp_path, name, text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TemplateError, match=r"nope\.yaml: No such file"):
        Document.read(tmp_path / "nope.yaml")


def test_yaml_scalars_are_read_as_cloudformation_reads_them(tmp_path):
    (tmp_path / "t.yaml").write_text("[2012-10-17, 012345678901, 12:30, !GetAtt A.B, !Ref C]")
    expected = ["2012-10-17", "012345678901", "12:30", {"Fn::GetAtt": "A.B"}, {"Ref": "C"}]
    assert Document.read(tmp_path / "t.yaml").data == expected
