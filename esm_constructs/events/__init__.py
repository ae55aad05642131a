"""Events for plain unit tests, and the JSON Schemas that they fit.

handler(sample_event("kinesis", {"page": "/"}, {"page": "/cart"}), None)
"""

from esm_constructs.events.samples import sample_event
from esm_constructs.events.schemas import schema

__all__ = ["sample_event", "schema"]
