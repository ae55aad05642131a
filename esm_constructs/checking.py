"""Apply the rules to a project, for `esm check`, `esm diff` and the synth-time plugin."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from esm_constructs import rules
from esm_constructs.model.mapping import Mapping
from esm_constructs.rules import Finding, Report, Rule, Severity
from esm_constructs.rules.updates import Update
from esm_constructs.template import Assumptions, Project
from esm_constructs.template.project import Resolved


class Checked(NamedTuple):
    resolved: Resolved
    report: Report

    @property
    def mappings(self) -> int:
        return len(self.resolved.deployment.all(Mapping))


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


def compare(
    old: Resolved, new: Project, assumptions: Assumptions, chosen: Iterable[Rule]
) -> Checked:
    """What would go wrong if `new` were deployed over `old`."""
    resolved = new.resolve(assumptions)
    updates = (Update.of(mapping, old.deployment) for mapping in resolved.deployment.all(Mapping))
    return Checked(resolved, rules.run((r for r in chosen if r.subject is Update), updates))


def _key(found: Finding) -> tuple[object, ...]:
    return found.rule.name, found.resource.stack, found.resource.logical_id, found.problem.at


def _softened(found: Finding) -> Finding:
    if found.severity is not Severity.ERROR:
        return found
    what = f"With the parameters at their defaults: {found.problem.what}"
    return replace(found, severity=Severity.WARNING, problem=found.problem._replace(what=what))
