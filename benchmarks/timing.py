"""What the benchmarks share. Call `use_one_core` before NumPy loads."""

import os
import statistics
import time

THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def use_one_core():
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, "1"))
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def seconds(work, repeats=3, clock=time.perf_counter):
    """The median time of `work()`, and its last result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = work()
        times.append(clock() - start)
    return statistics.median(times), result


def show(rows):
    """Print dictionaries with the same keys as a Markdown table."""

    def cell(value):
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    lines = [rows[0], ["---"] * len(rows[0]), *(map(cell, row.values()) for row in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)
