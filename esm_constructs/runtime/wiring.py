"""Turn a blueprint into running parts: queues, functions, and a poller for each mapping."""

from __future__ import annotations

import math
from collections.abc import Iterable
from collections.abc import Mapping as MappingOf

from esm_constructs.errors import InvalidInput, TemplateError
from esm_constructs.model import limits
from esm_constructs.model.deployment import Deployment
from esm_constructs.model.function import Function
from esm_constructs.model.mapping import Mapping
from esm_constructs.model.names import pick, titles
from esm_constructs.model.queue import Queue
from esm_constructs.model.resource import Resource, symbolic
from esm_constructs.model.source import Source
from esm_constructs.model.unknown import CannotTell, known
from esm_constructs.runtime.aws.sqs import Sqs
from esm_constructs.runtime.aws.world import Caller, World
from esm_constructs.runtime.blueprint import Blueprint, needing_values
from esm_constructs.runtime.core.batcher import Batcher
from esm_constructs.runtime.core.invocation import Route
from esm_constructs.runtime.core.lanes import Lanes
from esm_constructs.runtime.core.queue_policy import QueuePoller
from esm_constructs.runtime.core.scheduler import Scheduler
from esm_constructs.runtime.core.trace import Trace
from esm_constructs.runtime.faults import Fault, QuietQueueWait
from esm_constructs.runtime.functions.code import Handler
from esm_constructs.runtime.functions.host import Host
from esm_constructs.runtime.functions.pool import Pool
from esm_constructs.runtime.identifiers import Identifiers
from esm_constructs.runtime.sources.sqs.queues import Queues
from esm_constructs.runtime.sources.sqs.reader import Reader
from esm_constructs.runtime.sources.sqs.store import Store
from esm_constructs.template.stack import STAND_IN_ACCOUNT, STAND_IN_REGION


class Wiring:
    def __init__(
        self,
        blueprint: Blueprint,
        handlers: MappingOf[str, Handler],
        durations: MappingOf[str, float],
        faults: Iterable[Fault],
        seed: int,
    ) -> None:
        self.deployment = deployment = blueprint.deployment
        self.scheduler = Scheduler(seed)
        self.trace = Trace(self.scheduler)
        self.host = Host(self.scheduler, self.trace, Identifiers(seed, "invocations"))
        self.queues = Queues(self.scheduler, self.trace, Identifiers(seed, "records"), self._title)
        self.not_run: list[str] = []
        """Why some mappings have no poller."""
        self._titles = titles(deployment.resources)
        self._functions = {function.arn: function for function in deployment.all(Function)}
        self._pools: dict[Function, Pool] = {}
        self._batchers: list[tuple[Store, Batcher]] = []

        mappings = deployment.all(Mapping)
        targets = {mapping: self._function_of(mapping) for mapping in mappings}
        self._handlers = {self._function(n): _callable(n, code) for n, code in handlers.items()}
        self._latencies = {
            self._function(name): milliseconds(seconds, f"The duration of {name}")
            for name, seconds in durations.items()
        }
        self._add_queues()
        for mapping, function in targets.items():
            with needing_values(mapping):
                self._add_poller(mapping, function)
        for fault in faults:
            self._apply(fault)
        first = next(iter(mappings or deployment.resources), None)
        home = Caller(first.region, first.account) if first else _NOWHERE
        self.world = World(self.host, {"sqs": Sqs(self.queues)}, home, Identifiers(seed, "calls"))

    def queue(self, name: str) -> Store:
        stores = {store.model: store for store in self.queues}
        return stores[pick(name, stores, "queue")]

    def _title(self, resource: Resource) -> str:
        return self._titles.get(resource, resource.logical_id)

    def _function(self, name: str) -> Function:
        return pick(name, self._functions.values(), "function")

    def _function_of(self, mapping: Mapping) -> Function:
        """Its function. For one outside the template, a stand-in that `handlers` can name."""
        try:
            return mapping.function
        except CannotTell:
            with needing_values(mapping):
                arn, name = mapping.target.arn, mapping.target.name
        outside = Function(
            Deployment(),
            "AWS::Lambda::Function",
            name,
            {"Runtime": "python"},
            region=arn.region,
            account=arn.account,
            name=name,
            arn=str(arn),
        )
        return self._functions.setdefault(outside.arn, outside)

    def _add_queues(self) -> None:
        models = self.deployment.all(Queue)
        for model in models:
            if twin := self.queues.by_arn(model.arn):
                raise TemplateError(
                    f"{model.path} and {twin.model.path} are both named {model.name}, in one "
                    "account and Region. Rename one, or give their stacks different environments."
                )
            with needing_values(model):
                self.queues.add(model)
        for store in list(self.queues):
            with needing_values(store.model):
                self.queues.configure(store, store.model)

    def _add_poller(self, mapping: Mapping, function: Function) -> None:
        title = self._title(mapping)
        if not mapping.source & Source.SQS:
            self.not_run.append(f"{title} reads {mapping.source}, and only SQS runs locally.")
            return
        try:
            source_arn = known(mapping.source_arn)
            known(mapping.function_name)
        except CannotTell as reason:
            self.not_run.append(f"{title} does not run: {reason}. Supply it in parameters.")
            return
        pool = self._pool(function)
        visibility_s = max(limits.DEFAULT_VISIBILITY_S, function.timeout_s)
        store = self.queues.reached_from(mapping, source_arn, VisibilityTimeout=visibility_s)
        reader = Reader(store, mapping.criteria, windowed=mapping.window_ms > 0)
        batcher = Batcher(mapping.batch_size, mapping.window_ms, reader.shape.envelope_bytes)
        self._batchers.append((store, batcher))
        if mapping.enabled:
            self.trace.mappings += 1
            version = self._version(mapping)
            QueuePoller(
                self.scheduler,
                self.trace,
                reader,
                pool,
                Route(title, pool.title, str(mapping.target), version, reader.shape.render),
                batcher,
                Lanes.of_sqs(mapping),
                partial_responses=mapping.partial_responses,
            )

    def _pool(self, function: Function) -> Pool:
        if function not in self._pools:
            with needing_values(function):
                self._pools[function] = Pool(
                    self.host,
                    function,
                    self._title(function),
                    self._handlers.get(function),
                    self._latencies.get(function, 0),
                )
        return self._pools[function]

    def _version(self, mapping: Mapping) -> str:
        alias = self.deployment.find(Resource, str(mapping.target), mapping)
        stated = alias.read(symbolic, "FunctionVersion") if alias else None
        qualifier = mapping.target.qualifier or ""
        return known(stated) or (qualifier if qualifier.isdigit() else "$LATEST")

    def _apply(self, fault: Fault) -> None:
        if not isinstance(fault, QuietQueueWait):
            raise InvalidInput(f"{fault!r:.80} is not a fault. Give one such as QuietQueueWait().")
        only = None if fault.queue is None else self.queue(fault.queue)
        batchers = [b for store, b in self._batchers if b.window_ms and only in (None, store)]
        if not batchers:
            raise InvalidInput(f"{fault} needs an SQS mapping with a batching window.")
        for batcher in batchers:
            batcher.long_poll_ms = limits.LONG_POLL.high * 1000


_NOWHERE = Caller(STAND_IN_REGION, str(STAND_IN_ACCOUNT))


def milliseconds(seconds: float, what: str) -> int:
    valid = isinstance(seconds, int | float) and not isinstance(seconds, bool)
    if not (valid and math.isfinite(seconds) and seconds >= 0):
        raise InvalidInput(f"{what} is {seconds!r:.60}. Give a number of seconds, 0 or more.")
    return round(seconds * 1000)


def _callable(name: str, handler: Handler) -> Handler:
    if not callable(handler):
        raise InvalidInput(
            f"The handler for {name} is {handler!r:.60}. Give a function of (event, context)."
        )
    return handler
