"""The `esm` fixture. Nothing heavy is imported until a test asks for it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from esm_constructs.runtime import Runtime
    from esm_constructs.runtime.blueprint import Shelf

_OPTIONS = ("source", "handlers", "durations", "interpreters", "parameters", "faults", "seed")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "esm_source",
        "What the esm fixture loads: a CDK app's folder, a cloud assembly or a template file, "
        "relative to the root directory. Default: the nearest cdk.json above the test.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"esm({', '.join(_OPTIONS)}): what the esm fixture loads, as in Runtime.load."
    )


@pytest.fixture(scope="session")
def _esm_shelf() -> Iterator[Shelf]:
    from esm_constructs.runtime.blueprint import Shelf

    shelf = Shelf()
    yield shelf
    shelf.close()


@pytest.fixture
def esm(request: pytest.FixtureRequest, _esm_shelf: Shelf) -> Iterator[Runtime]:
    """A fresh `Runtime` of this project's CDK app, which is synthesized once for the whole run."""
    from esm_constructs.errors import EsmError
    from esm_constructs.runtime import Runtime

    options = _options(request)
    source = _source(request, options.pop("source", None))
    try:
        blueprint = _esm_shelf.blueprint(source, options.pop("parameters", None))
        runtime = Runtime.load(blueprint, **options)
    except EsmError as error:
        raise pytest.fail.Exception(f"{type(error).__name__}: {error}", pytrace=False) from None
    with runtime:
        yield runtime


def _options(request: pytest.FixtureRequest) -> dict[str, Any]:
    """Of every `esm` marker on the test, its class and its module. The nearest one wins."""
    options: dict[str, Any] = {}
    for marker in request.node.iter_markers("esm"):
        stray = sorted(marker.kwargs.keys() - set(_OPTIONS)) or marker.args[1:]
        if stray:
            message = f"The esm marker has no option {stray[0]!r}. It has: {', '.join(_OPTIONS)}."
            pytest.fail(message, pytrace=False)
        options = {**dict(zip(_OPTIONS, marker.args, strict=False)), **marker.kwargs, **options}
    return options


def _source(request: pytest.FixtureRequest, stated: Any) -> object:
    root = request.config.rootpath
    if stated is None:
        stated = request.config.getini("esm_source") or None
    if stated is not None:
        return root / stated if isinstance(stated, str) or hasattr(stated, "__fspath__") else stated
    for folder in (*request.path.parents, root):
        if (folder / "cdk.json").is_file():
            return folder
    pytest.fail(
        f"The esm fixture found no cdk.json above {request.path}. Set esm_source in the pytest "
        'configuration, or mark the test with @pytest.mark.esm("template.yaml").',
        pytrace=False,
    )
