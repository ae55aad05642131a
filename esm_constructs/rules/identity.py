"""Which source a mapping reads, and which function it calls."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from esm_constructs.model import pages
from esm_constructs.model.function import Function
from esm_constructs.model.mapping import Mapping
from esm_constructs.model.resource import Resource
from esm_constructs.model.source import Source
from esm_constructs.model.unknown import CannotTell
from esm_constructs.rules.engine import Problem, Severity, rule


def pairings(mapping: Mapping) -> Iterator[Hashable]:
    """What AWS allows only one mapping to have."""
    find, target = mapping.deployment.find, mapping.target
    function = find(Function, str(target.arn), mapping) or target.arn
    qualifier = None if target.qualifier == "$LATEST" else target.qualifier
    if mapping.source_arn:
        yield function, qualifier, find(Resource, mapping.source_arn, mapping) or mapping.source_arn


@rule("duplicate-mapping", Severity.ERROR, Source.ANY, pages.API)
def one_mapping_per_pair(mapping: Mapping) -> Iterator[Problem]:
    """Two mappings join the same source and function."""
    groups = mapping.deployment.grouped(Mapping, pairings)
    for key in pairings(mapping):
        for other in groups.get(key, ()):
            if other is mapping:
                break
            if other.conditions and mapping.conditions and other.conditions != mapping.conditions:
                raise CannotTell(f"it and {other.path} exist on different conditions")
            yield Problem(
                f"{other.path} already maps this source to this function; AWS allows one mapping "
                "for each pair",
                "Remove one of them, or give one another function or alias",
            )
            return
