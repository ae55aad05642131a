"""Values that are not known until deploy.

An unknown is a marked stretch of text, much like a CDK token. So it passes through `Fn::Join` and
`Fn::Sub`, an ARN with an unknown account still has a known service, and two references to one
parameter compare equal.

Code that needs the real value asks for it with `known`, which raises `CannotTell`. Rules are
therefore plain Python, and an unknown can never be mistaken for a default.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum
from typing import TypeVar
from urllib.parse import quote, unquote

T = TypeVar("T")

# Unicode reserves these noncharacters for a program's internal use.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
MARK = re.compile(f"{_OPEN}([a-z])([^|{_CLOSE}]*)\\|[^{_CLOSE}]*{_CLOSE}")


class Unknown(Enum):
    """How much can still be said about an unknown value."""

    ANYTHING = "a"
    """A parameter, an import, or an attribute of a resource that we do not model."""
    MAYBE_ABSENT = "o"
    """A choice on an undecided condition, which may leave the property out."""
    SEGMENT = "s"
    """A Region, an account or a stack's name. It holds no `:` and no `/`."""
    GENERATED = "g"
    """A name that CloudFormation makes up. It is a segment, and equals nothing but itself."""
    MISSING = "m"
    """A reference to something that the template does not create."""

    def of(self, label: str, scope: str = "") -> str:
        """The text that stands for `label`. Equal labels in different scopes are not equal."""
        return f"{_OPEN}{self.value}{_quoted(label)}|{_quoted(scope)}{_CLOSE}"


class CannotTell(Exception):
    """The answer rests on something that the template does not say. The message says what."""


def is_known(value: object) -> bool:
    """False for text with an unknown in it. A list or a dict is known, whatever it holds."""
    return not (isinstance(value, str) and _OPEN in value and MARK.search(value))


def known(value: T) -> T:
    """`value` itself, unless it is or contains an unknown."""
    for _, label in unknowns(value):
        raise CannotTell(f"{label} is not known until deploy")
    return value


def unknowns(value: object) -> Iterator[tuple[Unknown, str]]:
    """The kind and label of each unknown in `value`, at any depth."""
    if isinstance(value, str):
        if _OPEN in value:
            for kind, label in MARK.findall(value):
                yield Unknown(kind), unquote(label)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from unknowns(item)


def keeps_its_shape(text: str) -> bool:
    """Whether splitting `text` on `:` or `/` gives the same parts after deploy."""
    return all(kind in (Unknown.SEGMENT, Unknown.GENERATED) for kind, _ in unknowns(text))


def is_open_ended(text: str) -> bool:
    """Whether `text` may gain a suffix, such as `.fifo`, at deploy."""
    last = MARK.fullmatch(text, max(text.rfind(_OPEN), 0))
    return last is not None and Unknown(last[1]) is not Unknown.GENERATED


def show(text: str) -> str:
    """`text` for people, with each unknown as `<label>`."""
    return MARK.sub(lambda found: f"<{unquote(found[2])}>", text)


def _quoted(text: str) -> str:
    return quote(text, safe="", errors="replace")
