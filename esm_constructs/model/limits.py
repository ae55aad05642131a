"""AWS's limits and defaults, each written once, beside the page that states it.

The constructs, the rules, the JSON Schema and the runtime all read them here.
"""

from __future__ import annotations

from dataclasses import dataclass

from esm_constructs.model import pages


@dataclass(frozen=True)
class Range:
    """Whole numbers from `low` to `high`, and -1 for "no limit" if `unlimited`."""

    low: int
    high: int
    page: str
    unit: str = ""
    unlimited: bool = False

    def __contains__(self, value: int) -> bool:
        return self.low <= value <= self.high or (self.unlimited and value == UNLIMITED)

    def __str__(self) -> str:
        span = f"{self.low:,} to {self.high:,} {self.unit}".rstrip()
        return f"{span}, or -1 for no limit" if self.unlimited else span


UNLIMITED = -1

# Mappings: pages.API, and pages.MAPPINGS for the defaults.
BATCH_SIZE = Range(1, 10_000, pages.API)
BATCHING_WINDOW = Range(0, 300, pages.API, "seconds")
MAX_CONCURRENCY = Range(2, 1_000, pages.API)
SQS_MIN_POLLERS = Range(2, 200, pages.API)
SQS_MAX_POLLERS = Range(2, 10_000, pages.API)
DEFAULT_MAX_POLLERS = 200
DEFAULT_SQS_BATCH_SIZE = 10
DEFAULT_BATCH_SIZE = 100
DEFAULT_BROKER_WINDOW_MS = 500
SQS_BATCH_WITHOUT_WINDOW = 10
FIFO_BATCH_ON_DEMAND = 10

# The SQS poller: pages.SQS_SCALING.
SQS_STARTING_CONCURRENCY = 5
SQS_CONCURRENCY_CAP = 1_250
SQS_CONCURRENCY_PER_MINUTE = 300
SQS_INVOCATIONS_PER_POLLER = 10
PROVISIONED_CONCURRENCY_PER_MINUTE = 1_000

# Functions: the Lambda quotas page, and recorded responses for the 100 extra bytes.
REQUEST_BYTES = 6 * 1024 * 1024
RESPONSE_BYTES = REQUEST_BYTES + 100
DEFAULT_TIMEOUT_S = 3
DEFAULT_MEMORY_MB = 128

# Queues: pages.QUEUE_RESOURCE and the SQS API reference.
VISIBILITY_TIMEOUT = Range(0, 43_200, pages.QUEUE_RESOURCE, "seconds")
DELAY = Range(0, 900, pages.QUEUE_RESOURCE, "seconds")
RETENTION = Range(60, 1_209_600, pages.QUEUE_RESOURCE, "seconds")
MESSAGE_SIZE = Range(1_024, 1_048_576, pages.QUEUE_RESOURCE, "bytes")
LONG_POLL = Range(0, 20, pages.QUEUE_RESOURCE, "seconds")
MAX_RECEIVE_COUNT = Range(1, 1_000, pages.QUEUE_RESOURCE)
DEFAULT_VISIBILITY_S = 30
DEFAULT_RETENTION_S = 345_600
DEFAULT_MAX_RECEIVE_COUNT = 10
ENTRIES_PER_CALL = 10
MESSAGE_ATTRIBUTES = 10
IN_FLIGHT_MESSAGES = 120_000
DEDUPLICATION_S = 300
