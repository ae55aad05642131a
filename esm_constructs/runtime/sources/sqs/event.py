"""A message as a record of an SQS event, and how many bytes it takes there."""

from __future__ import annotations

from json.encoder import encode_basestring
from typing import Any, cast

from esm_constructs.runtime.core.record import Delivery
from esm_constructs.runtime.identifiers import UUID_LENGTH
from esm_constructs.runtime.sources.payloads import json_bytes
from esm_constructs.runtime.sources.sqs.message import Message, md5

_ATTRIBUTES_DIGEST = "md5OfMessageAttributes"
_NULL_DIGEST_BYTES = len(f'"{_ATTRIBUTES_DIGEST}":null,')


def variable_bytes(message: Message) -> int:
    """What `message` adds to the record of an empty one. Worked out once, when it is sent."""
    body = encode_basestring(message.body)
    size = (len(body) if body.isascii() else len(body.encode())) - len('""')
    if message.system:
        size += json_bytes(message.system) - len("{")
    if message.attributes:
        size += json_bytes(message.attributes.for_event()) - len("{}")
        size += json_bytes({_ATTRIBUTES_DIGEST: message.attributes.digest}) - len("{")
    return size


class Shape:
    """The events of one mapping."""

    def __init__(self, arn: str, region: str, handle_prefix: str, *, windowed: bool) -> None:
        self._arn, self._region, self._handle_prefix = arn, region, handle_prefix
        # Recordings show a null digest when the mapping has a window, and no key when it has none.
        self._null_digest = windowed
        # Each record is counted with a comma after it, and the last one has none.
        self.envelope_bytes = json_bytes(self.render([])) - len(",")
        empty = Message()
        empty.id, empty.body, empty._sent_ms, empty.first_received_ms = "0" * UUID_LENGTH, "", 0, 0
        empty.attributes = empty.system = None
        self._empty_bytes = json_bytes(self.render([(empty, 1)])) - self.envelope_bytes

    def size(self, message: Message, receives: int) -> int:
        size = self._empty_bytes + message.event_bytes
        if receives > 9:  # The count appears twice: as an attribute, and in the receipt handle.
            size += 2 * (len(str(receives)) - 1)
        return size - _NULL_DIGEST_BYTES if message.attributes and self._null_digest else size

    def render(self, deliveries: list[Delivery]) -> dict[str, Any]:
        records = []
        for message, receives in cast("list[tuple[Message, int]]", deliveries):
            attributes = message.attributes
            record: dict[str, Any] = {
                "messageId": message.id,
                "receiptHandle": f"{self._handle_prefix}{message.id}{receives}",
                "body": message.body,
                "attributes": message.system_attributes(receives),
                "messageAttributes": attributes.for_event() if attributes else {},
                _ATTRIBUTES_DIGEST: attributes.digest if attributes else None,
                "md5OfBody": md5(message.body),
                "eventSource": "aws:sqs",
                "eventSourceARN": self._arn,
                "awsRegion": self._region,
            }
            if not (attributes or self._null_digest):
                del record[_ATTRIBUTES_DIGEST]
            records.append(record)
        return {"Records": records}
