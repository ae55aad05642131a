"""Outside cases: labelled templates, public templates and filter cases."""

import json

from esm_constructs.checking import check
from esm_constructs.model.filters import BadPattern, Criteria, Pattern, data_key
from esm_constructs.model.source import Source
from esm_constructs.rules import RULES
from esm_constructs.template import Assumptions, Project
from tests.harness import corpus

DEPLOYED_WITH_A_FAULT = {}


def cases(name):
    return [json.loads(line) for line in corpus(name).read_text().splitlines()]


def findings(source, **assumed):
    checked = check(Project.open(source), Assumptions(**assumed), RULES.values())
    return checked, {(found.rule.name, found.severity) for found in checked.report.findings}


def test_labelled_templates():
    wrong = {}
    for case in cases("rules.jsonl"):
        _, found = findings(case["template"], region="us-east-1", account="111122223333")
        errors = {rule for rule, severity in found if severity == "error"}
        right = {
            "refuse": case["rule"] in errors,
            "accept": not errors and case["rule"] not in dict(found),
            "warn": not errors and case["rule"] in dict(found),
        }
        if not right[case["verdict"]]:
            wrong[case["id"]] = found
    assert wrong == {}


def test_public_templates():
    faults, miscounted = {}, {}
    for entry in json.loads(corpus("templates", "index.json").read_text()):
        checked, found = findings(corpus("templates", entry["file"]))
        [unit] = Project.open(corpus("templates", entry["file"])).units
        conditional = "Conditions" in unit.template
        if checked.mappings > entry["mappings"] or (
            checked.mappings < entry["mappings"] and not conditional
        ):
            miscounted[entry["file"]] = checked.mappings
        serious = {rule for rule, severity in found if severity != "advice"}
        if serious and entry["evidence"] != "never-deployed":
            faults[entry["file"]] = serious
    assert miscounted == {}
    assert faults == DEPLOYED_WITH_A_FAULT


def outcome(case):
    try:
        pattern = Pattern(case["pattern"])
    except BadPattern:
        return "invalid"
    source = Source[case["source"].upper()] if "source" in case else Source(0)
    event = case["event"]
    accepted = Criteria([pattern], source).accepts(event, event.get(data_key(source)))
    return "match" if accepted else "no-match"


def test_filter_cases():
    wrong = [case for case in cases("filters.jsonl") if outcome(case) != case["expect"]]
    assert [case["id"] for case in wrong if case["lambda"] == "yes"] == []
    assert len(wrong) <= 2, [case["id"] for case in wrong]
