"""While a runtime is open, every boto3 call in the process goes to it, and none goes out.

The hook replaces a method of botocore's client class, so it also catches clients made earlier, and
answers before a request is serialized or signed. Making a client can itself look for credentials
on the network, so the user's AWS variables and files are set aside too.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import boto3
from botocore.client import BaseClient

from esm_constructs.errors import InvalidInput
from esm_constructs.runtime.functions.ambient import current_call, replaced
from esm_constructs.runtime.functions.context import CREDENTIALS
from esm_constructs.runtime.functions.host import Host


class Answerer(Protocol):
    host: Host
    region: str

    def answer(self, client: Any, operation: str, parameters: dict[str, Any]) -> dict[str, Any]: ...


_open: list[Answerer] = []
_owners: WeakKeyDictionary[Any, Answerer] = WeakKeyDictionary()
_installed = ExitStack()
_lock = threading.Lock()


def attach(world: Answerer) -> Callable[[], None]:
    """Route calls to `world` until the returned function is called."""
    with _lock:
        if not _open:
            _installed.enter_context(_sealed(world.region))
        _open.append(world)

    def detach() -> None:
        with _lock:
            _open.remove(world)
            if not _open:
                _installed.close()

    return detach


def client_of(world: Answerer, service: str) -> Any:
    """A client that talks to `world` even when other runtimes are open, or none is."""
    client = _session().client(service, region_name=world.region)
    _owners[client] = world
    client._make_api_call = lambda *call: _route(client, *call)
    return client


def _route(client: Any, operation: str, parameters: dict[str, Any]) -> dict[str, Any]:
    world = _owners.get(client)
    if world is None:
        call = current_call()
        world = next((w for w in reversed(_open) if call is None or w.host is call.host), None)
    if world is None or world not in _open:
        raise InvalidInput(f"{operation} was called on a runtime that is closed.")
    return world.answer(client, operation, parameters)


@cache
def _session() -> Any:
    """One for the process, because a new session reads the service models again."""
    return boto3.Session(*CREDENTIALS.values())


@contextmanager
def _sealed(region: str) -> Iterator[None]:
    theirs = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("AWS_")}
    ours = {
        **CREDENTIALS,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_DEFAULT_REGION": region,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    os.environ.update(ours)
    try:
        with (
            replaced(BaseClient, "_make_api_call", _route),
            replaced(boto3, "DEFAULT_SESSION", _session()),
        ):
            yield
    finally:
        for name in ours:
            os.environ.pop(name, None)
        os.environ.update(theirs)
