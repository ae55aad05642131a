"""One template, and what lies beside it on disk: assets, construct paths, nested templates."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from esm_constructs.errors import TemplateError
from esm_constructs.model.resource import Origin, quoted
from esm_constructs.model.unknown import is_known
from esm_constructs.template.document import Document


class NotATemplate(TemplateError):
    """The file is sound JSON or YAML, but something else."""


@dataclass
class Notes:
    """What CDK recorded about a stack's constructs, those of its nested stacks included."""

    paths: dict[str, list[str]] = field(default_factory=dict)
    """Construct paths by logical id. Nested stacks can repeat an id."""
    stack_of_file: dict[str, str] = field(default_factory=dict)
    acknowledged: dict[str, set[str]] = field(default_factory=dict)
    """Rule names by construct path."""


@dataclass
class Unit:
    document: Document
    name: str = "stack"
    named: bool = False
    """Whether `name` is the one it will be deployed under."""
    path: str = ""
    """Its construct path, or the logical ids of the stacks that nest it."""
    stage: str = ""
    region: str | None = None
    account: str | None = None
    assets: dict[str, Path] = field(default_factory=dict)
    """Local files by their key in S3."""
    notes: Notes = field(default_factory=Notes)
    ancestors: tuple[Path, ...] = ()
    files: dict[Path, Document] = field(default_factory=dict)
    """Nested templates already read, shared with the units that this one nests."""

    @cached_property
    def template(self) -> dict[str, Any]:
        data, where = self.document.data, self.document.path or "The template"
        if not isinstance(data, dict) or "Resources" not in data:
            raise NotATemplate(f"{where}: not a CloudFormation template: it has no Resources.")
        if not isinstance(data["Resources"], dict):
            raise TemplateError(f"{where}: Resources is {quoted(data['Resources'])}, not a map.")
        return data

    @cached_property
    def resources(self) -> dict[str, dict[str, Any]]:
        resources = {}
        for name, body in self.template["Resources"].items():
            if isinstance(body, dict) and isinstance(body.get("Type"), str):
                resources[name] = body
            elif not str(name).startswith("Fn::"):
                line = self.document.line_of(("Resources", name))
                where = f"{self.document.path}:{line}" if line else "The template"
                raise TemplateError(f"{where}: resource {name} has no Type. Check its indentation.")
        return resources

    @cached_property
    def has_macros(self) -> bool:
        """Whether resources may appear at deploy that the template does not list."""
        listed = self.template["Resources"]
        return "Transform" in self.template or len(self.resources) < len(listed)

    @property
    def folder(self) -> Path:
        return self.document.path.parent if self.document.path else Path()

    def _metadata(self, logical_id: str) -> dict[str, Any]:
        found = self.resources[logical_id].get("Metadata")
        return found if isinstance(found, dict) else {}

    def origin(self, logical_id: str) -> Origin:
        def line_of(at: tuple[str | int, ...]) -> int | None:
            inside = ("Properties", *at) if at else ()
            return self.document.line_of(("Resources", logical_id, *inside))

        return Origin(self.document.path, self._construct_path(logical_id), line_of)

    def _construct_path(self, logical_id: str) -> str | None:
        if isinstance(stated := self._metadata(logical_id).get("aws:cdk:path"), str):
            return stated
        stacks = self.notes.stack_of_file.values()
        deeper = tuple(f"{path}/" for path in stacks if path.startswith(f"{self.path}/"))
        for path in self.notes.paths.get(logical_id, ()):
            if path.startswith(f"{self.path}/") and not path.startswith(deeper):
                return path
        return None

    def acknowledged(self, logical_id: str) -> frozenset[str]:
        """Rules acknowledged on a resource's construct, or on any scope around it."""
        steps = (self._construct_path(logical_id) or self.path).split("/")
        scopes = ("/".join(steps[:depth]) for depth in range(len(steps) + 1))
        return frozenset(
            name for scope in scopes for name in self.notes.acknowledged.get(scope, ())
        )

    def local_file(self, logical_id: str, location: Any) -> Path | None:
        """The file or folder behind a `Code`, `Content` or `TemplateURL` property."""
        key = location.get("S3Key") if isinstance(location, dict) else location
        if isinstance(key, str):
            if asset := self.assets.get(key) or self.assets.get(key.rpartition("/")[2]):
                return asset
            if key is location and is_known(key) and not re.match(r"\w+://", key):
                return self.folder / str(key)
        hint = self._metadata(logical_id).get("aws:asset:path")
        return self.folder / hint if isinstance(hint, str) else None

    def nested(self, logical_id: str, url: Any) -> Unit | None:
        file = self.local_file(logical_id, url)
        if file is None or not file.is_file():
            return None
        ancestors = (*self.ancestors, (self.document.path or Path()).resolve())
        if (real := file.resolve()) in ancestors:
            raise TemplateError(f"{self.document.path}: {logical_id} nests {file} inside itself.")
        if real not in self.files:
            self.files[real] = Document.read(file)
        return replace(
            self,
            document=self.files[real],
            name=f"{self.name}-{logical_id}",
            named=False,
            path=self.notes.stack_of_file.get(file.name) or f"{self.path}/{logical_id}".lstrip("/"),
            ancestors=ancestors,
        )
