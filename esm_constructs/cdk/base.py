"""What every mapping construct does: translate, check, emit, grant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import aws_cdk as cdk
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_

from esm_constructs import rules
from esm_constructs.cdk import plugin, resource, settings
from esm_constructs.errors import InvalidMapping
from esm_constructs.model.source import Source
from esm_constructs.template.assembly import ACKNOWLEDGED_RULES, our_rules


class BaseMapping(cdk.Resource):
    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Name this construct in a refusal, and leave no half-built one in the tree."""
        __tracebackhide__ = True
        try:
            yield
        except InvalidMapping as error:
            node = self.node
            assert node.scope is not None
            node.scope.node.try_remove_child(node.id)
            raise InvalidMapping(f"{node.path}: {error} [{error.rule}]", error.rule) from None

    def _emit(
        self, function: lambda_.IFunction, source: Source, arguments: Mapping[str, Any], **own: Any
    ) -> lambda_.CfnEventSourceMapping:
        properties = {
            "FunctionName": function.function_name,
            **own,
            **settings.translate(arguments),
        }
        for found in rules.run(rules.ERRORS, [resource.model_of(properties, source)]).findings:
            if found.severity is rules.Severity.ERROR and not self._acknowledges(found.rule.name):
                raise InvalidMapping(settings.in_callers_words(found.message), found.rule.name)
        plugin.register(self.node.root)
        self._resource = resource.emit(self, properties)
        return self._resource

    def _acknowledges(self, rule: str) -> bool:
        entries = (entry for scope in self.node.scopes for entry in scope.node.metadata)
        return any(e.type == ACKNOWLEDGED_RULES and rule in our_rules(e.data) for e in entries)

    def _needs(self, grant: iam.Grant) -> None:
        """Lambda tries the role when it creates the mapping, so the policy must be there first."""
        grant.apply_before(self._resource)
