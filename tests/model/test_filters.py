import json

import pytest

from esm_constructs.model.filters import BadPattern, Criteria, Pattern
from esm_constructs.model.source import Source

ABSENT = object()


def verdict(pattern, payload, source=Source.SQS, **fields):
    criteria = Criteria(
        [Pattern(pattern if isinstance(pattern, str) else json.dumps(pattern))], source
    )
    [why] = criteria.verdicts(fields, payload)
    assert criteria.accepts(fields, payload) == (why is None)
    return why


def matches(pattern, body):
    return verdict({"body": pattern}, json.dumps(body)) is None


@pytest.mark.parametrize(
    ("test", "yes", "no"),
    [
        ("a", ["a", ["b", ["a"]]], ["A", ABSENT, {"a": "a"}]),
        (None, [None], ["null", ABSENT, []]),
        (True, [True], [1, "true"]),
        (1, [1, 1.0], [True, "1"]),
        ("10", ["10", 10], [10.5]),
        ({"prefix": "ab"}, ["abc"], ["cab", 1]),
        ({"suffix": {"equals-ignore-case": ".PNG"}}, ["a.png"], ["a.jpg"]),
        ({"equals-ignore-case": "Ab"}, ["aB"], ["abc"]),
        ({"anything-but": ["a", "b"]}, ["c", None, 1, ["a", "c"]], ["a", ABSENT]),
        ({"anything-but": {"prefix": "a"}}, ["b", 1], ["ab"]),
        ({"numeric": [">", 0, "<=", 5]}, [0.1, 5], [0, "3", None, True]),
        ({"numeric": [">", 0]}, [2**53], [2**53 + 1]),
        ({"exists": True}, [None, ""], [ABSENT, {"a": 1}, []]),
        ({"exists": False}, [ABSENT, {"a": 1}], [None]),
        ({"cidr": "10.0.0.0/24"}, ["10.0.0.9"], ["10.0.1.9", "::1", "text"]),
        ({"wildcard": "a*b\\*"}, ["ab*", "axxb*"], ["axbx"]),
    ],
)
def test_operator(test, yes, no):
    for value in yes + no:
        body = {} if value is ABSENT else {"f": value}
        assert matches({"f": [test]}, body) == any(value is each for each in yes), value


def test_dots_are_steps_on_both_sides():
    assert matches({"a.b": [1]}, {"a": {"b": 1}})
    assert matches({"a": {"b": [1], "c": [2]}}, {"a.b": 1, "a": {"c": 2}})


def test_clauses_through_an_array_need_one_element():
    pattern = {"d": {"a": [1], "b": [2]}}
    assert matches(pattern, {"d": [{"a": 0}, {"a": 1, "b": 2}]})
    assert "not in one element" in verdict({"body": pattern}, '{"d": [{"a": 1}, {"b": 2}]}')


def test_or_is_anded_with_its_siblings():
    pattern = {"kind": ["order"], "$or": [{"a": [1]}, {"b": [2]}]}
    assert matches(pattern, {"kind": "order", "b": 2})
    assert not matches(pattern, {"kind": "refund", "b": 2})


def test_an_object_written_twice_is_merged():
    pattern = '{"body": {"a": [1]}, "body": {"b": [2]}}'
    assert verdict(pattern, '{"a": 1, "b": 2}') is None
    assert verdict(pattern, '{"b": 2}') == "body.a is absent, and the pattern wants [1]"


@pytest.mark.parametrize("payload", ["plain", b"\xff", None])
def test_a_payload_that_is_not_json_is_dropped_except_by_brokers(payload):
    assert "not a JSON object" in verdict({"data": {"a": [1]}}, payload, Source.KINESIS)
    assert verdict({"value": {"a": [1]}}, payload, Source.MSK) is None
    assert verdict({"value": {"a": [1]}, "topic": ["t"]}, payload, Source.MSK, topic="u")


def test_a_plain_pattern_reads_plain_text_only():
    assert verdict({"body": [{"prefix": "he"}]}, "hello") is None
    assert "plain text" in verdict({"body": [{"exists": True}]}, "{}")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{'a': 1}", "not JSON"),
        ("[]", "not a JSON object"),
        ('{"a": {}}', "a is an empty object"),
        ('{"a": "x"}', 'a list is needed: \\["x"\\]'),
        ('{"a": [[1]]}', "list inside a list"),
        ('{"a": [NaN]}', "NaN is not a JSON value"),
        ('{"a": [{"prefx": "x"}]}', "did you mean prefix"),
        ('{"a": [{"numeric": ["<", 1, ">", 0]}]}', "lower bound first"),
        ('{"a": [{"numeric": ["=", 1e999]}]}', "a double can hold"),
        ('{"a": [{"anything-but": [1, "x"]}]}', "strings or numbers"),
        ('{"$or": [{"a": [1]}]}', "two or more"),
        ('{"a":' * 5000, "nested deeper|not JSON"),
        (json.dumps({f"k{n}": {"$or": [{"a": [1]}, {"b": [1]}]} for n in range(60)}), "1,000 comb"),
    ],
    ids=lambda value: value[:30],
)
def test_refused(text, reason):
    with pytest.raises(BadPattern, match=reason):
        Pattern(text)
