"""Run a template's event source mappings locally, on a virtual clock.

    with Runtime.load("cdk.out") as runtime:
        order = runtime.queue("Orders").send({"sku": "kettle"})
        runtime.run_until_idle()
        assert order.fate == "processed"

Importing this never imports `aws_cdk`, so it needs no Node.
"""

from esm_constructs.errors import (
    BadHandler,
    EsmError,
    InvalidInput,
    InvalidMapping,
    NeverIdle,
    ServiceError,
    TemplateError,
    UnknownName,
    Unsupported,
)
from esm_constructs.runtime.core.invocation import FunctionError, Invocation
from esm_constructs.runtime.core.record import Record
from esm_constructs.runtime.faults import QuietQueueWait
from esm_constructs.runtime.handles import BrokerQueue, Collection, KafkaTopic, Queue, Stream
from esm_constructs.runtime.runtime import DeliveryWarning, Runtime

__all__ = [
    "BadHandler",
    "BrokerQueue",
    "Collection",
    "DeliveryWarning",
    "EsmError",
    "FunctionError",
    "InvalidInput",
    "InvalidMapping",
    "Invocation",
    "KafkaTopic",
    "NeverIdle",
    "Queue",
    "QuietQueueWait",
    "Record",
    "Runtime",
    "ServiceError",
    "Stream",
    "TemplateError",
    "UnknownName",
    "Unsupported",
]
