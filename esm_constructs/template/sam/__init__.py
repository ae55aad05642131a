"""The parts of the SAM transform that bear on mappings: functions, their events and their roles.

AWS's own translator is slow to import and pins its dependencies, so the tests use it as the oracle
for this one. Intrinsic functions pass through unresolved, as they do there.
"""

from esm_constructs.template.sam.resources import PREFIX, Expansion

__all__ = ["PREFIX", "Expansion"]
