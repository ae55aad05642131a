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
    resolved, chosen = project.resolve(assumptions), list(chosen)
    report = rules.run(chosen, resolved.deployment.resources)
    if resolved.used_a_default and any(f.severity is Severity.ERROR for f in report.findings):
        open_ended = project.resolve(replace(assumptions, use_defaults=False)).deployment
        report.findings = _weighed(
            report.findings, rules.run(chosen, open_ended.resources).findings
        )
    return Checked(resolved, report)


def _weighed(at_defaults: list[Finding], whatever: list[Finding]) -> list[Finding]:
    """Also adds what a bad default hid, such as a placeholder for the source's ARN."""
    certain = {_key(found) for found in whatever if found.severity is Severity.ERROR}
    weighed = [found if _key(found) in certain else _softened(found) for found in at_defaults]
    masked = {_key(f)[:2] for f, was in zip(weighed, at_defaults, strict=True) if f is not was}
    seen = set(map(_key, at_defaults))
    return weighed + [f for f in whatever if _key(f)[:2] in masked and _key(f) not in seen]


def compare(
    old: Resolved, new: Project, assumptions: Assumptions, chosen: Iterable[Rule]
) -> Checked:
    """What would go wrong if `new` were deployed over `old`."""
    resolved = new.resolve(assumptions)
    updates = (Update.of(mapping, old.deployment) for mapping in resolved.deployment.all(Mapping))
    return Checked(resolved, rules.run((r for r in chosen if r.subject is Update), updates))


def _key(found: Finding) -> tuple[object, ...]:
    return found.resource.stack, found.resource.logical_id, found.rule.name, found.problem.at


def _softened(found: Finding) -> Finding:
    if found.severity is not Severity.ERROR:
        return found
    what = f"With the parameters at their defaults: {found.problem.what}"
    return replace(found, severity=Severity.WARNING, problem=found.problem._replace(what=what))
