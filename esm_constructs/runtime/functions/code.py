"""A function's code on disk, and its handler."""

from __future__ import annotations

import importlib
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from esm_constructs.errors import BadHandler, Unsupported
from esm_constructs.model.function import Function
from esm_constructs.runtime.core.invocation import FunctionError
from esm_constructs.runtime.functions.failures import Failed, raised

Handler = Callable[[Any, Any], Any]

# A copy of these in the function's code would escape the hook that keeps AWS calls local.
_ALWAYS_SHARED = frozenset(
    {"boto3", "botocore", "dateutil", "esm_constructs", "jmespath", "s3transfer", "six", "urllib3"}
)


@dataclass(frozen=True)
class Code:
    root: Path
    handler: str

    @classmethod
    def locate(cls, function: Function, title: str, scratch: Callable[[], Path]) -> Code:
        instead = f"Pass handlers={{{title!r}: callable}} to stand in for it."
        if not (function.runtime or "").startswith("python"):
            kind = f"the {function.runtime} runtime" if function.runtime else "a container image"
            raise Unsupported(f"{title} uses {kind}, which cannot run here. {instead}")
        if function.inline_code is not None:
            root = scratch()
            (root / "index.py").write_text(function.inline_code, encoding="utf-8")
            return cls(root, function.handler)
        if function.asset is None:
            raise BadHandler(f"{title} has its code in S3, not on this machine. {instead}")
        return cls(unpacked(function.asset, title, scratch), function.handler)

    @property
    def _module(self) -> str:
        return self.handler.rpartition(".")[0].replace("/", ".").lstrip(".")

    @cached_property
    def module_names(self) -> frozenset[str]:
        """The top-level modules that importing from this code would find."""
        names = {
            entry.name.partition(".")[0]
            for entry in self.root.iterdir()
            if entry.suffix == ".py" or entry.is_dir()
        }
        own = self._module.partition(".")[0]
        return frozenset((names - sys.stdlib_module_names | {own}) - _ALWAYS_SHARED - {""})

    def load(self) -> Handler:
        """Import the handler. Raises `Failed` with one of Lambda's `Runtime.` errors."""
        module_name, name = self._module, self.handler.rpartition(".")[2]
        if not module_name:
            message = f"Bad handler '{self.handler}': expected module.function"
            raise Failed(FunctionError("Runtime.MalformedHandlerName", message, "", ""))
        try:
            module = importlib.import_module(module_name)
        except ImportError as error:
            message = f"Unable to import module '{module_name}': {error}"
            raise Failed(raised(error, "", "Runtime.ImportModuleError", message)) from None
        except SyntaxError as error:
            message = f"Syntax error in module '{module_name}': {error}"
            raise Failed(raised(error, "", "Runtime.UserCodeSyntaxError", message)) from None
        except Exception as error:
            raise Failed(raised(error, "")) from None
        handler: Handler | None = getattr(module, name, None)
        if not callable(handler):
            message = f"Handler '{name}' missing on module '{module_name}'"
            raise Failed(FunctionError("Runtime.HandlerNotFound", message, "", ""))
        return handler


def unpacked(asset: Path, title: str, scratch: Callable[[], Path]) -> Path:
    """The folder that holds an asset's files."""
    if asset.is_dir():
        return asset.resolve()
    if not asset.exists():
        raise BadHandler(f"{title} has its code in {asset}, which does not exist. Build it first.")
    if not zipfile.is_zipfile(asset):
        return asset.parent.resolve()
    folder = scratch()
    with zipfile.ZipFile(asset) as archive:
        archive.extractall(folder)
    return folder
