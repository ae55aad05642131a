"""What a test holds in order to put records in and look at what is left."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from esm_constructs.runtime.core.record import Record
from esm_constructs.runtime.sources.sqs.store import Store


class Queue:
    """An embedded SQS queue."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def url(self) -> str:
        return self._store.url

    @property
    def arn(self) -> str:
        return self._store.arn

    @property
    def messages(self) -> list[Record]:
        """Every message not yet deleted, hidden ones too, oldest first."""
        return list(self._store.messages())

    def send(
        self,
        body: object,
        *,
        group_id: str | None = None,
        deduplication_id: str | None = None,
        attributes: Mapping[str, Any] | None = None,
        delay_s: int | None = None,
    ) -> Record:
        """Send one message, now. Raises `ServiceError` where SQS would refuse it.

        Text and bytes are sent as they are, anything else as JSON. An attribute is text, a number,
        bytes, or a dict as boto3 takes it. A FIFO duplicate returns the record that it repeats.
        """
        if not isinstance(body, str):
            try:
                body = body.decode() if isinstance(body, bytes | bytearray) else json.dumps(body)
            except (TypeError, ValueError) as error:
                raise self._store.refusal(
                    "InvalidMessageContents", f"the body is neither UTF-8 text nor JSON: {error}"
                ) from None
        return self._store.send(body, group_id, deduplication_id, attributes, delay_s)

    def __repr__(self) -> str:
        return f"<Queue {self._store.title}>"
