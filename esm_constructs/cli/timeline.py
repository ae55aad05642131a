"""What a run did, as text for people and as JSON for programs."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from esm_constructs.cli.terminal import count, harmless, one_line, table
from esm_constructs.runtime import Invocation, Record, Runtime
from esm_constructs.runtime.core.trace import Notice

MAX_ROWS = 60
"""Of each table in the text. The JSON has them all."""


class Story(NamedTuple):
    seconds: float
    invocations: list[Invocation]
    records: list[Record]
    notices: list[Notice]
    duplicates: list[tuple[str, Record]]

    @classmethod
    def of(cls, runtime: Runtime, duplicates: list[tuple[str, Record]]) -> Story:
        notices = runtime._wiring.trace.notices
        return cls(runtime.now_s, runtime.invocations, runtime.records, notices, duplicates)


def as_json(story: Story, endless: str | None) -> dict[str, Any]:
    return {
        "seconds": story.seconds,
        "never_idle": endless,
        "invocations": [
            {
                "mapping": call.mapping,
                "function": call.function,
                "started_s": call.started_s,
                "ended_s": call.ended_s,
                "records": [record.id for record in call.records],
                "closed_by": call.closed_by,
                "outcome": call.outcome,
                "response": call.response,
                "error": call.error and call.error.payload,
                "logs": call.logs,
            }
            for call in story.invocations
        ],
        "records": [
            {
                "id": record.id,
                "source": record.source,
                "body": _readable(record.body),
                "receives": record.receives,
                "fate": record.fate,
                "settled_s": record.settled_s,
            }
            for record in story.records
        ],
        "warnings": [
            {"time_s": n.time_ms / 1000, "mapping": n.mapping, "kind": n.kind, "message": n.text}
            for n in story.notices
        ],
    }


def as_text(story: Story, *, logs: bool) -> Iterator[str]:
    numbers = {record: number for number, record in enumerate(story.records, 1)}
    yield from _invocations(story, numbers, logs)
    yield ""
    yield from _records(story, numbers)
    for where, original in story.duplicates[:MAX_ROWS]:
        yield one_line(f"{where} repeats #{numbers[original]}, so {original.source} dropped it.")
    yield from _notices(story.notices)
    fates = Counter(record.fate for record in story.records)
    yield ""
    yield (
        f"{count(len(story.records), 'record')} in {count(len(story.invocations), 'invocation')} "
        f"over {story.seconds:,.10g} virtual seconds: "
        f"{', '.join(f'{number:,} {fate}' for fate, number in fates.most_common())}."
    )


def _invocations(story: Story, numbers: dict[Record, int], logs: bool) -> Iterator[str]:
    if not (shown := story.invocations[:MAX_ROWS]):
        yield "No function was invoked."
        return
    rows = [
        (
            _time(call.started_s),
            call.mapping,
            _spans([numbers[record] for record in call.records if record in numbers])
            or count(len(call.records), "record"),
            call.closed_by,
            f"{call.outcome}: {one_line(str(call.error), 100)}"
            if call.error
            else call.outcome or "running",
        )
        for call in shown
    ]
    head, *lines = table([("TIME", "MAPPING", "RECORDS", "CLOSED BY", "OUTCOME"), *rows], [0])
    yield head
    for line, call in zip(lines, shown, strict=True):
        yield line
        if logs:
            yield from (f"    | {text}" for text in harmless(call.logs).splitlines())
    yield from _more(len(story.invocations) - len(shown), "invocation")


def _records(story: Story, numbers: dict[Record, int]) -> Iterator[str]:
    """In a long run, those that were not processed come first."""
    shown = sorted(story.records, key=lambda record: record.fate == "processed")[:MAX_ROWS]
    rows = [
        (
            f"#{numbers[record]}",
            record.source,
            record.fate,
            _time(record.settled_s),
            str(record.receives),
            one_line(_gist(record.body), 60),
        )
        for record in sorted(shown, key=numbers.__getitem__)
    ]
    yield from table([("RECORD", "SOURCE", "FATE", "AT", "RECEIVES", "BODY"), *rows], [0, 3, 4])
    yield from _more(len(story.records) - len(shown), "record")


def _notices(notices: list[Notice]) -> Iterator[str]:
    alike: dict[tuple[str, str], list[Notice]] = defaultdict(list)
    for notice in notices:
        alike[notice.mapping, notice.kind].append(notice)
    for first, *rest in alike.values():
        again = f" ({count(len(rest), 'more time')})" if rest else ""
        yield ""
        yield one_line(
            f"warning at {_time(first.time_ms / 1000)}{again}: {first.mapping}: {first.text}"
        )


def _readable(body: Any) -> Any:
    return body.decode(errors="backslashreplace") if isinstance(body, bytes) else body


def _gist(body: Any) -> str:
    match body:
        case {"eventName": name, "dynamodb": {"Keys": keys}}:
            return f"{name} {json.dumps(keys)}"
        case {"operationType": name, "documentKey": key}:
            return f"{name} {json.dumps(body.get('fullDocument', key))}"
    return str(_readable(body))


def _more(left_out: int, noun: str) -> Iterator[str]:
    if left_out:
        yield f"... and {count(left_out, f'more {noun}')}. --format json has them all."


def _time(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.10g} s"


def _spans(numbers: list[int]) -> str:
    """Such as `#1-3 #7`."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    text = " ".join(f"#{low}-{high}" if high > low else f"#{low}" for low, high in spans)
    return text if len(text) <= 30 else count(len(numbers), "record")
