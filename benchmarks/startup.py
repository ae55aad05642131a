"""What a test of the demo app waits for."""

import tempfile
import time
from pathlib import Path

from benchmarks.timing import ROOT, best_wall, ratio, shown
from esm_constructs.runtime import Runtime
from esm_constructs.template.synth import synthesize


def poison_order(assembly):
    with Runtime.load(assembly) as runtime:
        order = runtime.queue("Orders").send({"sku": None})
        runtime.run_until_idle()
        assert (order.fate, runtime.now_s) == ("dead-lettered", 105)


def measure():
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        assembly = synthesize(ROOT, Path(folder))
        yield "Synth, once for all tests", shown(time.perf_counter() - start)
        yield (
            "The first poison order, with cold imports",
            shown(best_wall(lambda: poison_order(assembly), 1)),
        )
        yield (
            "A fresh runtime, from the assembly",
            shown(best_wall(lambda: Runtime.load(assembly).close())),
        )
        spent = best_wall(lambda: poison_order(assembly))
        yield "Virtual time to real time, for a poison order, load included", ratio(105, spent)
