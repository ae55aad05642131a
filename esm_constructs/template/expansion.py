"""A template's resources once its transforms have run."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from esm_constructs.errors import TemplateError
from esm_constructs.model.iam.policy import each
from esm_constructs.template import sam
from esm_constructs.template.declaration import Declaration
from esm_constructs.template.loops import unrolled

if TYPE_CHECKING:
    from esm_constructs.template.stack import Stack

_UNDERSTOOD = ("AWS::Serverless-", "AWS::LanguageExtensions", "AWS::SecretsManager-")


class Expanded(NamedTuple):
    resources: dict[str, Declaration]
    synonyms: dict[str, str]
    unread: list[str]
    """Macros and loops that we cannot run, and that may add any resource."""
    stems: tuple[str, ...]
    """How the ids start of the resources that SAM adds and we do not."""

    def may_add(self, logical_id: str) -> bool:
        return bool(self.unread) or logical_id.startswith(self.stems)


def expand(stack: Stack) -> Expanded:
    transforms = map(str, each(stack.unit.template.get("Transform")))
    unread = [f"the macro {name}" for name in transforms if not name.startswith(_UNDERSTOOD)]
    expansion, stems = sam.Expansion(stack.section("Globals"), stack.evaluate), []
    for name, body, pointer in unrolled(stack):
        if isinstance(body, dict) and isinstance(body.get("Type"), str):
            expansion.add(name, Declaration.of(body, pointer), body.get("Connectors"))
            stems += [name, "Serverless"] if body["Type"].startswith(sam.PREFIX) else []
        elif name.startswith("Fn::"):
            unread.append(name)
        else:
            document = stack.unit.document
            line = document.line_of(pointer)
            where = f"{document.path}:{line}" if line else "The template"
            raise TemplateError(f"{where}: resource {name} has no Type. Check its indentation.")
    expansion.finish()
    return Expanded(expansion.resources, expansion.synonyms, unread, tuple(stems))
