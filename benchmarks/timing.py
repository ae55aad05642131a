"""Taking and showing measurements."""

import gc
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]


def best(work, repeats=5, clock=time.process_time):
    """The least of several runs, which is the one that the machine disturbed least."""
    times = []
    for _ in range(repeats):
        gc.collect()
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def best_wall(work, repeats=5):
    return best(work, repeats, time.perf_counter)


def process(*command, repeats=5, **options):
    """The wall time of a whole process."""
    return best_wall(lambda: subprocess.run(command, capture_output=True, **options), repeats)


def shown(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def ratio(one, other):
    return f"{one / other:,.2f}x  ({shown(one)} / {shown(other)})"
