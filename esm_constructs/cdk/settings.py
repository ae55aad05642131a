"""How a construct's keywords become CloudFormation properties.

Each keyword is described once, here, whichever sources have it. A converter only changes a value's
form. Whether AWS would accept the value is for the rules to say.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, NamedTuple

import aws_cdk as cdk

from esm_constructs.errors import InvalidMapping

Properties = dict[str, Any]


class WrongForm(ValueError):
    """Completes the sentence "<keyword> is <value>; ..."."""


def whole(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise WrongForm("it must be a whole number. Give an int")
    return value


def switch(value: object) -> object:
    if not (isinstance(value, bool) or cdk.Token.is_unresolved(value)):
        raise WrongForm("it must be True or False. Give a bool")
    return value


def seconds(value: object) -> object:
    if not isinstance(value, cdk.Duration):
        example = value if isinstance(value, int | float) else 5
        raise WrongForm(f"it must be a Duration. Write Duration.seconds({example})")
    if value.is_unresolved():
        if value.unit_label() != "seconds":
            raise WrongForm("CloudFormation cannot convert a token. Use Duration.seconds(token)")
        return value.to_seconds()
    whole_s, rest_ms = divmod(value.to_milliseconds(integral=False), 1000)
    if rest_ms:
        raise WrongForm(
            f"AWS takes whole seconds only. Use Duration.seconds({whole_s + 1:g}), or leave it out"
        )
    return int(whole_s)


def fields(value: object, *names: str) -> list[Any]:
    """The fields of one of CDK's structs, or of the dict that CDK accepts in its place."""
    if isinstance(value, Mapping):
        if value.keys() <= set(names):
            return [value.get(name) for name in names]
    elif hasattr(value, names[0]):
        return [getattr(value, name, None) for name in names]
    raise WrongForm(f"it must have only the fields {', '.join(names)}. Use CDK's class for it")


def stated(**values: object) -> Properties:
    return {name: value for name, value in values.items() if value is not None}


def _pollers(value: object) -> object:
    low, high, group = fields(value, "minimum_pollers", "maximum_pollers", "poller_group_name")
    return stated(
        MinimumPollers=low and whole(low),
        MaximumPollers=high and whole(high),
        PollerGroupName=group,
    )


def _metrics(value: object) -> object:
    [metrics] = fields(value, "metrics")
    if not isinstance(metrics, list | tuple):
        raise WrongForm("its metrics must be a list. Give metrics=[MetricType.EVENT_COUNT]")
    return [m.name.title().replace("_", "") if isinstance(m, Enum) else m for m in metrics]


def _filters(value: object) -> object:
    if not isinstance(value, list | tuple):
        raise WrongForm("it must be a list of patterns. Put it in brackets")
    return [{"Pattern": _pattern(each)} for each in value] or None


def _pattern(value: object) -> str:
    """From a dict, JSON text, or what CDK's `FilterCriteria.filter` returns."""
    if isinstance(value, Mapping) and len(value) == 1:
        wrapped = value.get("pattern", value.get("Pattern"))
        value = wrapped if isinstance(wrapped, str) else value
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise WrongForm(f"a pattern must be JSON ({error}). Give a dict of lists") from None


def _response_types(value: object) -> object:
    if not isinstance(value, bool):
        raise WrongForm("it must be True or False. Give a bool")
    return ["ReportBatchItemFailures"] if value else None


class Keyword(NamedTuple):
    path: str
    convert: Callable[[Any], object]
    rule: str = "property-shape"
    """The rule under which a value of the wrong form is refused."""


KEYWORDS = {
    "batch_size": Keyword("BatchSize", whole, "batch-size-range"),
    "enabled": Keyword("Enabled", switch),
    "filters": Keyword("FilterCriteria.Filters", _filters, "filter-syntax"),
    "max_batching_window": Keyword(
        "MaximumBatchingWindowInSeconds", seconds, "batching-window-range"
    ),
    "max_concurrency": Keyword("ScalingConfig.MaximumConcurrency", whole, "max-concurrency-range"),
    "metrics_config": Keyword("MetricsConfig.Metrics", _metrics, "enum-value"),
    "provisioned_poller_config": Keyword("ProvisionedPollerConfig", _pollers, "poller-range"),
    "report_batch_item_failures": Keyword("FunctionResponseTypes", _response_types),
}


def translate(arguments: Mapping[str, Any]) -> Properties:
    """The properties for those of a construct's arguments that are keywords, and are set."""
    properties: Properties = {}
    for name, keyword in KEYWORDS.items():
        if (given := arguments.get(name)) is None:
            continue
        try:
            value = keyword.convert(given)
        except WrongForm as why:
            raise InvalidMapping(f"{name} is {_shown(given)}; {why}.", keyword.rule) from None
        if value is not None:
            put(properties, keyword.path, value)
    return properties


def put(properties: Properties, path: str, value: object) -> None:
    *parents, last = path.split(".")
    for parent in parents:
        properties = properties.setdefault(parent, {})
    properties[last] = value


def _shown(value: object) -> str:
    return value.to_human_string() if isinstance(value, cdk.Duration) else f"{value!r:.80}"


_SPELLINGS = {
    "MaximumConcurrency": "max_concurrency",
    "MaximumPollers": "maximum_pollers",
    "MinimumPollers": "minimum_pollers",
    **{keyword.path: name for name, keyword in KEYWORDS.items()},
}
_PROPERTY = re.compile(rf"\b(?:{'|'.join(sorted(_SPELLINGS, key=len, reverse=True))})\b")


def in_callers_words(message: str) -> str:
    """A rule's message, with keywords in place of the names of properties."""
    return _PROPERTY.sub(lambda found: _SPELLINGS[found[0]], message)
