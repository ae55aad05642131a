import base64
import json
from pathlib import Path

import pytest

from tests.harness import write
from tests.rules.harness import filters, template

LARGE = '{"body": {"total": [{"numeric": [">", 100]}]}}'


@pytest.fixture
def samples(tmp_path):
    write(tmp_path / "in.jsonl", '{"total": 101}\n{"total": "101"}\n"hello"\n')
    return "in.jsonl"


def delivered(result):
    return [record["delivered"] for record in json.loads(result.out)["records"]]


def test_says_which_clause_failed(command, samples):
    assert command("filter", samples, "--pattern", LARGE).out.splitlines() == [
        'delivered  in.jsonl:1  {"total": 101}',
        'dropped    in.jsonl:2  {"total": "101"}',
        '           body.total is "101", and the pattern wants [{"numeric": [">", 100]}]',
        "dropped    in.jsonl:3  hello",
        "           body is not a JSON object, and the pattern looks inside it",
        "",
        "3 records: 1 delivered, 2 dropped.",
    ]


def test_takes_the_patterns_of_a_template(command, samples):
    file = write(Path("t.json"), template("sqs", filters(LARGE, '{"body": ["hello"]}')))
    assert delivered(command("filter", samples, "--template", file, "--format=json")) == [1, 0, 1]


def test_takes_a_whole_event(command):
    data = [base64.b64encode(b'{"n": %d}' % n).decode() for n in (1, 2)]
    event = {"Records": [{"kinesis": {"data": each, "partitionKey": "k"}} for each in data]}
    pattern = '{"data": {"n": [2]}, "partitionKey": ["k"]}'
    file = write(Path("event.json"), event)
    assert delivered(command("filter", file, "--pattern", pattern, "--format=json")) == [0, 1]


def test_a_bad_pattern_is_refused_and_a_doubtful_one_is_flagged(command, samples):
    refused = command("filter", samples, "--pattern", '{"body": "x"}')
    assert refused.status == 2
    assert "a list is needed" in refused.err
    assert "filter-wrong-key" in command("filter", samples, "--pattern", '{"total": [1]}').err


def test_an_s3_notification_is_a_payload(command):
    file = write(Path("s3.json"), {"Records": [{"eventName": "Put", "s3": {}}]})
    pattern = '{"body": {"Records": {"eventName": ["Put"]}}}'
    assert delivered(command("filter", file, "--pattern", pattern, "--format=json")) == [True]
