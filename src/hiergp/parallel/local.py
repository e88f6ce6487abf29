"""Jobs on this machine. The caller works through them, and other cores join in if that takes long.

The caller never waits for a worker to start, so more cores cannot make a short job slower.
"""

import atexit
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from hiergp.parallel.jobs import Job, Outcome

_SECONDS_BEFORE_SHARING = 0.05  # a shorter map would spend its gain on handing jobs over
# A worker takes about this long to import the libraries. A long fit is often a row of short maps,
# so all maps count towards it.
_SECONDS_BEFORE_WORKERS = 1.0
_IDLE_SECONDS = 300  # then a worker gives its memory back, as joblib's own do

_seconds_in_maps = 0.0
_executors: dict[int, Any] = {}
_executors_lock = threading.Lock()


def run_locally(jobs: list[Job], cores: int, threads: bool) -> Iterator[Outcome]:
    """The outcomes in order, from at most so many `cores`."""
    global _seconds_in_maps
    outcomes: list[Future[Outcome]] = [Future() for _ in jobs]
    waiting = deque(zip(jobs, outcomes, strict=True))

    def run_next(run: Callable[[Job], Outcome]) -> bool:
        try:
            job, outcome = waiting.popleft()
        except IndexError:
            return False
        try:
            outcome.set_result(run(job))
        finally:
            outcome.cancel()  # only takes effect if the job was lost
        if outcome.result().error is not None:
            waiting.clear()
        return True

    def assist(count: int) -> None:
        with suppress(Exception, KeyboardInterrupt):  # the caller runs what a worker could not
            run = (lambda job: job()) if threads else _ready_worker(count)
            while run_next(run):
                pass

    def start_threads() -> None:
        count = min(cores, available_cores()) - 1
        for _ in range(min(count, len(waiting))):
            threading.Thread(target=assist, args=[count], name="hiergp", daemon=True).start()

    began, delay = time.monotonic(), 0 if threads else _SECONDS_BEFORE_WORKERS - _seconds_in_maps
    timer = threading.Timer(max(delay, _SECONDS_BEFORE_SHARING), start_threads)
    timer.daemon = True
    timer.start()
    try:
        for job, outcome in zip(jobs, outcomes, strict=True):
            while not outcome.done() and run_next(lambda own: own()):
                pass
            try:
                found = outcome.result()
            except CancelledError:
                found = job()
            yield found
    finally:  # after an error or Ctrl-C, no further job starts
        timer.cancel()
        waiting.clear()
        _seconds_in_maps += 0 if threads else time.monotonic() - began


@atexit.register  # an executor that lasts until the modules are torn down prints an error
def stop_workers() -> None:
    """End the worker processes now. Python's exit would wait for those that are starting."""
    with _executors_lock:
        while _executors:
            _executors.popitem()[1].shutdown(kill_workers=True)


@cache
def available_cores() -> int:
    """The cores of the machine, less what CPU affinity or a container's quota withholds."""
    import joblib

    return int(joblib.cpu_count())


def _ready_worker(count: int) -> Callable[[Job], Outcome]:
    """Wait until one of `count` processes has imported what this one has. It runs jobs there."""
    from joblib.externals.loky import ProcessPoolExecutor

    with _executors_lock:
        if count not in _executors:
            _executors.clear()
            modules = [name for name in list(sys.modules) if name.startswith("hiergp.")]
            _executors[count] = ProcessPoolExecutor(
                count,
                timeout=_IDLE_SECONDS,
                initializer=_import_modules,
                initargs=[modules],
                env=dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
            )
        executor = _executors[count]

    def run(job: Callable[[], Any]) -> Any:
        try:
            return executor.submit(job).result()
        except BrokenExecutor:
            _executors.pop(count, None)  # the next map starts new workers
            raise

    run(int)
    return run


def _import_modules(names: list[str]) -> None:
    for name in names:
        import_module(name)
