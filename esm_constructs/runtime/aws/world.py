"""The local AWS of one runtime: which service answers a call, and boto3's form of the answer."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from botocore import xform_name
from botocore.validate import validate_parameters

from esm_constructs.errors import ServiceError, Unsupported
from esm_constructs.runtime.functions.ambient import current_call
from esm_constructs.runtime.functions.host import Host
from esm_constructs.runtime.identifiers import Identifiers

_LONG_POLL_STEP_S = 0.1


class Caller(NamedTuple):
    region: str
    account: str


class NothingYet(Exception):
    """A long poll found nothing. It may be asked again for `wait_s` more seconds."""

    def __init__(self, wait_s: float) -> None:
        self.wait_s = wait_s


class Service(Protocol):
    """Has a method for each operation that it answers, named as in boto3."""

    def error(self, error: ServiceError) -> dict[str, str]:
        """The `Error` of a response. Its `QueryErrorCode` or `Code` names boto3's class."""


class World:
    def __init__(
        self, host: Host, services: dict[str, Service], home: Caller, ids: Identifiers
    ) -> None:
        self.host, self.region = host, home.region
        self._services, self._account, self._ids = services, home.account, ids
        self._lock = threading.RLock()

    def answer(self, client: Any, operation: str, parameters: dict[str, Any]) -> dict[str, Any]:
        call, model = current_call(), client.meta.service_model
        if call:
            call.give_way()
        service = self._services.get(model.service_name)
        method = getattr(service, xform_name(operation), None)
        if service is None or method is None:
            raise self._unsupported(f"{model.service_name}:{operation}")
        validate_parameters(parameters, model.operation_model(operation).input_shape)
        account = call.invocation._route.function_arn.split(":")[4] if call else self._account
        caller = Caller(client.meta.region_name, account)
        try:
            response = self._patiently(lambda: method(caller, parameters))
        except ServiceError as refusal:
            error = service.error(refusal)
            raised = client.exceptions.from_code(error.get("QueryErrorCode", error["Code"]))
            raise raised({"Error": error, **self._metadata(400)}, operation) from None
        return response | self._metadata(200)

    def _patiently(self, ask: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """A long poll waits in a handler. In a test it cannot, because time stands still there."""
        call, trace, waits = current_call(), self.host.trace, 0
        while True:
            try:
                with self._lock:
                    trace.cause = call.invocation if call else None
                    try:
                        return ask()
                    finally:
                        trace.cause = None
            except NothingYet as nothing:
                if call is None or waits >= round(nothing.wait_s / _LONG_POLL_STEP_S):
                    return {}
            call.sleep(_LONG_POLL_STEP_S)
            waits += 1

    def _unsupported(self, action: str) -> Unsupported:
        text = f"{action} is not implemented by the local runtime, and no call goes to AWS."
        if call := current_call():
            self.host.trace.note(call.invocation.mapping, "unsupported-call", text)
        return Unsupported(text)

    def _metadata(self, status: int) -> dict[str, Any]:
        metadata = {"RequestId": self._ids.next(), "HTTPStatusCode": status}
        return {"ResponseMetadata": metadata | {"HTTPHeaders": {}, "RetryAttempts": 0}}
