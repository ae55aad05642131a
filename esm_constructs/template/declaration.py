"""A resource as a template declares it, or as a transform would."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from esm_constructs.model.source import ENGINES, Source

Pointer = tuple[str | int, ...]


@dataclass(frozen=True)
class Declaration:
    type: str
    properties: Any
    pointer: Pointer
    """Where in the file it comes from."""
    condition: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    written_as: dict[str, str] = field(default_factory=dict)
    """For a property that a transform renames, its name in the file."""
    source: Source = Source.ANY
    """For a mapping that a SAM event declares, the kinds of source that its type allows."""

    @classmethod
    def of(cls, body: dict[str, Any], pointer: Pointer) -> Declaration:
        condition = str(body["Condition"]) if body.get("Condition") else None
        properties = body.get("Properties") or {}
        return cls(body["Type"], properties, pointer, condition, as_map(body.get("Metadata")))

    @property
    def engine(self) -> Source:
        """A broker's ARN does not say its engine, so the metadata may."""
        stated = str(as_map(self.metadata.get("esm")).get("engine")).upper()
        return ENGINES.get(stated, Source.ANY) if self.source & Source.MQ else Source.ANY

    def pointer_to(self, at: Pointer) -> Pointer:
        if not at:
            return self.pointer
        return *self.pointer, "Properties", self.written_as.get(str(at[0]), at[0]), *at[1:]


def as_map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
