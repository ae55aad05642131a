"""Checks on the model: what AWS refuses at deploy, and what deploys but hurts."""

from esm_constructs.rules import identity, queues, ranges, sqs
from esm_constructs.rules.engine import Finding, Report, Rule, Severity, collect, run

RULES: dict[str, Rule] = collect(ranges, identity, sqs, queues)

__all__ = ["RULES", "Finding", "Report", "Rule", "Severity", "run"]
