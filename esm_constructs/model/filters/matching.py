"""Whether a decoded record satisfies a set of clauses, and if not, which one fails.

Only scalars are leaves. Arrays are transparent, but clauses that pass through one array of objects
must all hold in one element. A dot in a record's key is a step in the path, as it is in a pattern.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from esm_constructs.model.filters.pattern import Clause
from esm_constructs.model.resource import quoted


class Tree:
    """Clauses, arranged by the steps of their paths."""

    def __init__(self, clauses: Iterable[Clause] = ()) -> None:
        self._clause: Clause | None = None
        self._children: dict[str, Tree] = {}
        for clause in clauses:
            node = self
            for step in clause.path:
                node = node._children.setdefault(step, Tree())
            node._clause = clause

    def holds(self, values: list[Any]) -> bool:
        """`values` are all that the record has at this node's path."""
        if self._clause is not None and not _satisfied(self._clause, _leaves(values)):
            return False
        if not self._children:
            return True
        objects = [value for value in values if isinstance(value, dict)]
        arrays = [value for value in values if isinstance(value, list)]
        elements = [item for item in _flat(arrays) if isinstance(item, dict)] if arrays else ()
        if not elements:
            return self._hold_in(objects)
        if self._hold_in([]):  # Nothing needs to be there, so nothing singles out an element.
            return self._hold_in([*objects, *elements])
        return any(self._hold_in([*objects, element]) for element in elements)

    def _hold_in(self, objects: list[dict[str, Any]]) -> bool:
        return all(child.holds(_under(objects, step)) for step, child in self._children.items())


def _flat(values: list[Any]) -> Iterator[Any]:
    waiting = values[::-1]
    while waiting:
        if isinstance(value := waiting.pop(), list):
            waiting += value[::-1]
        else:
            yield value


def _leaves(values: list[Any]) -> list[Any]:
    return [value for value in _flat(values) if not isinstance(value, dict)]


def _under(objects: list[dict[str, Any]], step: str) -> list[Any]:
    found = []
    for fields in objects:
        if step in fields:
            found.append(fields[step])
        if "." in "".join(fields):
            start = f"{step}."
            found += [{k.removeprefix(start): v} for k, v in fields.items() if k.startswith(start)]
    return found


def _satisfied(clause: Clause, leaves: list[Any]) -> bool:
    if not leaves:
        return any(test.wants_absence for test in clause.tests)
    return any(test.holds(leaf) for test in clause.tests for leaf in leaves)


def why_not(clauses: list[Clause], record: dict[str, Any]) -> str:
    """The reason that `record` fails `clauses`, which it does."""
    for clause in clauses:
        values = [record]
        for step in clause.path:
            values = _under([value for value in _flat(values) if isinstance(value, dict)], step)
        if not _satisfied(clause, _leaves(values)):
            found = quoted(values[0] if len(values) == 1 else values, 60) if values else "absent"
            hint = "" if _leaves(values) or not values else " (only scalars can match)"
            return f"{clause.field} is {found}{hint}, and the pattern wants {clause.written}"
    fields = " and ".join(clause.field for clause in clauses)
    return f"{fields} hold separately, but not in one element of their array"
