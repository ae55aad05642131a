"""What a test of the demo app waits for."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import ROOT, best_wall, process, ratio, shown
from esm_constructs.runtime import Runtime
from esm_constructs.template.synth import synthesize


def poison_order(assembly):
    with Runtime.load(assembly) as runtime:
        order = runtime.queue("Orders").send({"sku": None})
        runtime.run_until_idle()
        assert (order.fate, runtime.now_s) == ("dead-lettered", 105)


def plugin_cost():
    """What pytest spends to import the plugin, by Python's own count."""
    code = "import pytest, esm_constructs.pytest_plugin"
    report = subprocess.run([sys.executable, "-X", "importtime", "-c", code], capture_output=True)
    return int(report.stderr.splitlines()[-1].split(b"|")[1]) / 1e6


def measure():
    bare, ours = (
        process(sys.executable, "-c", ""),
        process(sys.executable, "-m", "esm_constructs", "-h"),
    )
    yield "esm --help, to a Python that does nothing", ratio(ours, bare)
    yield (
        "The plugin, in a pytest run that does not use it",
        shown(min(plugin_cost() for _ in range(5))),
    )
    pytest = sys.executable, "-m", "pytest", "tests/test_shop.py"
    afresh = process(*pytest, "--esm-no-cache", repeats=2, cwd=ROOT, check=True)
    again = process(*pytest, repeats=3, cwd=ROOT, check=True)
    yield "The demo app's tests: a first run to a second", ratio(afresh, again)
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
