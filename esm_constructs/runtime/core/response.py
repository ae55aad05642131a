"""What a function's response says about its batch, when partial responses are on."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from esm_constructs.model.resource import quoted

FAILURES = "batchItemFailures"


class MalformedResponse(ValueError):
    """Lambda treats such a response as the failure of the whole batch."""


def listed_failures(response: Any, identifiers: Container[str]) -> set[str]:
    """The identifiers that `response` reports as failed."""
    if response is None or response == []:
        return set()
    if not isinstance(response, dict):
        raise MalformedResponse(f"the response is {quoted(response)}, not a JSON object")
    if (entries := response.get(FAILURES)) is None:
        return set()
    if not isinstance(entries, list):
        raise MalformedResponse(f"{FAILURES} is {quoted(entries)}, not a list")
    failed = set()
    for entry in entries:
        if not isinstance(entry, dict) or "itemIdentifier" not in entry:
            raise MalformedResponse(f"the entry {quoted(entry)} has no itemIdentifier")
        identifier = entry["itemIdentifier"]
        if not isinstance(identifier, str) or identifier not in identifiers:
            raise MalformedResponse(f"the itemIdentifier {quoted(identifier)} is not in the batch")
        failed.add(identifier)
    return failed


def reports_failures(response: Any) -> bool:
    return isinstance(response, dict) and bool(response.get(FAILURES))
