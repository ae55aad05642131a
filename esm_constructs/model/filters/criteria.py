"""A mapping's patterns, applied to the records of its source.

Only the field that holds the payload is decoded. When a payload and a pattern disagree on whether
it is JSON, SQS and the streams drop the record, but Kafka and Amazon MQ waive that part of the
pattern, so the record may get through.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from esm_constructs.model.filters.matching import Tree, why_not
from esm_constructs.model.filters.pattern import Clause, Pattern
from esm_constructs.model.source import Source

Payload = str | bytes | dict[str, Any] | None

_EVERY_RECORD = "eventSource eventSourceARN awsRegion"
_STREAM_RECORD = f"{_EVERY_RECORD} eventID eventName eventVersion"
_FIELDS = {
    Source.SQS: (
        "body",
        f"{_EVERY_RECORD} messageId receiptHandle attributes messageAttributes md5OfBody "
        "md5OfMessageAttributes",
    ),
    Source.KINESIS: (
        "data",
        f"{_STREAM_RECORD} partitionKey sequenceNumber approximateArrivalTimestamp "
        "kinesisSchemaVersion invokeIdentityArn",
    ),
    Source.DYNAMODB: ("dynamodb", f"{_STREAM_RECORD} userIdentity"),
    Source.KAFKA: ("value", "topic partition offset timestamp timestampType key headers"),
    Source.MQ: (
        "data",
        "messageID messageType deliveryMode replyTo type expiration priority correlationId "
        "correlationID redelivered destination timestamp brokerInTime brokerOutTime properties "
        "basicProperties",
    ),
}
_NOT_TEXT = object()


def _fields(source: Source) -> tuple[str | None, str]:
    return next((v for kinds, v in _FIELDS.items() if source and source in kinds), (None, ""))


def data_key(source: Source) -> str | None:
    """Where a pattern finds the payload. None if `source` has no filters, or is several kinds."""
    return _fields(source)[0]


def metadata_keys(source: Source) -> list[str]:
    """The other fields at the top of a record."""
    return _fields(source)[1].split()


class _Alternative:
    def __init__(self, clauses: list[Clause], key: str | None) -> None:
        self.forms = {len(clause.path) > 1 for clause in clauses if clause.path[0] == key}
        """Whether each clause on the payload takes it to be JSON."""
        self.clauses, self.tree = clauses, Tree(clauses)
        self.on_metadata = [clause for clause in clauses if clause.path[0] != key]
        self.metadata_tree = Tree(self.on_metadata)


class Criteria:
    """A record is delivered if any one pattern matches it."""

    def __init__(self, patterns: Iterable[Pattern], source: Source) -> None:
        self.patterns = list(patterns)
        self._key = data_key(source)
        self._lenient = bool(source & (Source.KAFKA | Source.MQ))
        self._hidden = "eventSource" if source & Source.SQS else None  # Recorded never to match.
        self._each = [
            [_Alternative(clauses, self._key) for clauses in pattern.alternatives]
            for pattern in self.patterns
        ]
        self._all = [alternative for some in self._each for alternative in some]

    def accepts(self, fields: dict[str, Any], payload: Payload) -> bool:
        """`fields` are the record's own. `payload` is what it has under the data key, undecoded."""
        record = self._view(fields, payload)
        return any(self._holds(alternative, record) for alternative in self._all)

    def verdicts(self, fields: dict[str, Any], payload: Payload) -> list[str | None]:
        """For each pattern: None if it matches, or else why not."""
        record = self._view(fields, payload)
        return [
            None
            if any(self._holds(alternative, record) for alternative in some)
            else "; or ".join(list(dict.fromkeys(self._why(a, record) for a in some))[:4])
            for some in self._each
        ]

    def _view(self, fields: dict[str, Any], payload: Payload) -> dict[str, Any]:
        record = fields | {self._key: _decoded(payload)} if self._key else dict(fields)
        record.pop(self._hidden or "", None)
        return record

    def _fits(self, alternative: _Alternative, record: dict[str, Any]) -> bool:
        payload = record.get(self._key or "")
        if not alternative.forms:
            return True
        return payload is not _NOT_TEXT and isinstance(payload, dict) in alternative.forms

    def _holds(self, alternative: _Alternative, record: dict[str, Any]) -> bool:
        if self._fits(alternative, record):
            return alternative.tree.holds([record])
        return self._lenient and alternative.metadata_tree.holds([record])

    def _why(self, alternative: _Alternative, record: dict[str, Any]) -> str:
        if self._fits(alternative, record):
            return why_not(alternative.clauses, record)
        if self._lenient:
            return why_not(alternative.on_metadata, record)
        if True in alternative.forms:
            return f"{self._key} is not a JSON object, and the pattern looks inside it"
        return f"{self._key} is a JSON object, and the pattern takes it for plain text"


def _decoded(payload: Payload) -> object:
    if isinstance(payload, bytes):
        try:
            payload = payload.decode()
        except UnicodeDecodeError:
            return _NOT_TEXT
    if isinstance(payload, str) and payload.lstrip().startswith("{"):
        try:
            return json.loads(payload)
        except (ValueError, RecursionError):
            pass
    return payload
