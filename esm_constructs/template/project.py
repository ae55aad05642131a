"""The way in: open a template or an assembly once, and resolve it into the model."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from esm_constructs.errors import TemplateError
from esm_constructs.model import mapping
from esm_constructs.model.deployment import Deployment
from esm_constructs.model.function import Function
from esm_constructs.model.queue import Queue
from esm_constructs.model.resource import Resource
from esm_constructs.template.assembly import MANIFEST, read_assembly
from esm_constructs.template.document import Document
from esm_constructs.template.naming import NAMING
from esm_constructs.template.stack import Assumptions, Reading, Stack
from esm_constructs.template.unit import Unit

_CLASSES: dict[str, type[Resource]] = {
    **dict.fromkeys(NAMING, Resource),
    mapping.TYPE: mapping.Mapping,
    "AWS::Lambda::Alias": Resource,
    "AWS::Lambda::Function": Function,
    "AWS::SQS::Queue": Queue,
}


class Resolved(NamedTuple):
    deployment: Deployment
    parameter_names: set[str]
    """Every name under which a value could have been supplied."""
    used_a_default: bool


@dataclass(frozen=True)
class Project:
    """The templates of one app."""

    units: list[Unit]

    @classmethod
    def open(cls, source: Path | dict[str, Any]) -> Project:
        """From a cloud assembly's folder, a template file or a template."""
        if isinstance(source, dict):
            return cls([Unit(Document(source))])
        if not source.is_dir():
            name = re.sub(r"[^A-Za-z0-9]+", "-", source.name.partition(".")[0]).strip("-")
            return cls([Unit(Document.read(source), name or "stack")])
        if (source / MANIFEST).is_file():
            return cls(read_assembly(source))
        raise TemplateError(
            f"{source.absolute()} has no cdk.json and no {MANIFEST}. Give a template file, a CDK "
            "app's folder, or the folder that `cdk synth` wrote."
        )

    def resolve(self, assumptions: Assumptions) -> Resolved:
        deployment, reading = Deployment(), Reading(self.units, assumptions)
        try:
            for stack in reading.stacks:  # Grows as nested stacks are opened.
                for logical_id, _ in stack.existing():
                    stack.nested(logical_id)
            for stack in reading.stacks:
                for logical_id, body in stack.existing():
                    if body["Type"] in _CLASSES:
                        deployment.add(_resource(deployment, stack, logical_id, body))
        except RecursionError:
            raise stack.fault("its values or references are nested too deeply") from None
        return Resolved(deployment, reading.parameter_names, reading.used_a_default)


def _resource(
    deployment: Deployment, stack: Stack, logical_id: str, body: dict[str, Any]
) -> Resource:
    properties = stack.evaluate(body.get("Properties") or {})
    if isinstance(properties, dict):
        location = properties.get("Code") or properties.get("Content")
        if isinstance(policy := properties.get("RedrivePolicy"), str):
            with suppress(ValueError):  # CloudFormation also takes this one as JSON text.
                properties["RedrivePolicy"] = json.loads(policy)
    else:
        location = None
    identity = stack.identity(logical_id)
    return _CLASSES[body["Type"]](
        deployment,
        body["Type"],
        logical_id,
        properties,
        stack=stack.path,
        region=stack.region,
        account=stack.account,
        name=identity.get("name", ""),
        arn=identity.get("Arn") or identity.get("Ref", ""),
        origin=stack.unit.origin(logical_id),
        acknowledged=stack.unit.acknowledged(logical_id),
        conditions=stack.undecided_conditions(logical_id),
        asset=stack.unit.local_file(logical_id, location) if location else None,
    )
