"""Apply the rules to a project, as `esm check` and the synth-time plugin both do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from esm_constructs import rules
from esm_constructs.rules import Finding, Report, Rule, Severity
from esm_constructs.template import Assumptions, Project
from esm_constructs.template.project import Resolved


class Checked(NamedTuple):
    resolved: Resolved
    report: Report


def check(project: Project, assumptions: Assumptions, chosen: Iterable[Rule]) -> Checked:
    """An error that goes away when parameters are not at their defaults is only a warning."""
    resolved = project.resolve(assumptions)
    report = rules.run(chosen, resolved.deployment.resources)
    broken = {found.rule for found in report.findings if found.severity is Severity.ERROR}
    if broken and resolved.used_a_default:
        open_ended = project.resolve(replace(assumptions, use_defaults=False)).deployment
        again = rules.run(broken, open_ended.resources).findings
        certain = {_key(found) for found in again if found.severity is Severity.ERROR}
        report.findings = [f if _key(f) in certain else _softened(f) for f in report.findings]
    return Checked(resolved, report)


def _key(found: Finding) -> tuple[object, ...]:
    return found.rule.name, found.resource.stack, found.resource.logical_id, found.problem.at


def _softened(found: Finding) -> Finding:
    if found.severity is not Severity.ERROR:
        return found
    what = f"With the parameters at their defaults: {found.problem.what}"
    return replace(found, severity=Severity.WARNING, problem=found.problem._replace(what=what))
