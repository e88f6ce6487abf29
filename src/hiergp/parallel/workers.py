"""Worker processes. They start when a job proves long, and stay a while for the next."""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from hiergp.limits import free_memory
from hiergp.parallel.agenda import POLL_SECONDS, Agenda
from hiergp.parallel.tasks import packed, run_packed

START_SECONDS = 2.0
"""A new worker is started only for at least this much waiting work; it takes about half of it."""

_WAKE_SECONDS = 0.03
_BATCH_SECONDS = 0.1
_IDLE_SECONDS = 300
_WORKER_BYTES = 500e6
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Worker:
    """It only ever helps: whatever it fails at, the caller does itself."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._pool: Any = None
        self._last_used = 0.0
        self._engaged = threading.Lock()

    def help(self, agenda: Agenda, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        while not (self._worthwhile(agenda) and self._engaged.acquire(blocking=False)):
            if agenda.closed.wait(_WAKE_SECONDS / 3 if self._awake else POLL_SECONDS):
                return
        try:
            # A user's function may not travel, and the system may kill a process.
            with suppress(Exception):
                work = packed(function)
                self._run(_prepare, [name for name in list(sys.modules) if _is_needed(name)])
                while self._run_batch(agenda, work, items):
                    pass
        finally:
            self._engaged.release()

    def kill(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(wait=False, kill_workers=True)

    @property
    def _awake(self) -> bool:
        return self._pool is not None and time.monotonic() - self._last_used < _IDLE_SECONDS

    def _worthwhile(self, agenda: Agenda) -> bool:
        if self._awake:
            return agenda.seconds_left() > _WAKE_SECONDS
        return (
            agenda.seconds_left() > START_SECONDS and free_memory() > _WORKER_BYTES * self._number
        )

    def _run_batch(self, agenda: Agenda, work: bytes, items: Sequence[Any]) -> bool:
        """Whether to go on. A failed item goes back, since its error may be the worker's own."""
        places, done = agenda.take(_BATCH_SECONDS, self._number), {}
        try:
            if places:
                outcomes = self._run(run_packed, work, packed([items[place] for place in places]))
                done = {p: o for p, o in zip(places, outcomes, strict=True) if o.error is None}
        finally:
            for place in places:
                agenda.settle(place, done.get(place))
        return len(done) == len(places) > 0

    def _run(self, task: Callable[..., Any], *arguments: Any) -> Any:
        from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

        if self._pool is None:
            settings = dict.fromkeys(_THREAD_SETTINGS, "1")
            self._pool = ProcessPoolExecutor(
                1, timeout=_IDLE_SECONDS, initializer=_ignore_interrupts, env=settings
            )
        try:
            return self._pool.submit(task, *arguments).result()
        except BrokenProcessPool:
            self.kill()
            raise
        finally:
            self._last_used = time.monotonic()


@cache
def worker(number: int) -> Worker:
    return Worker(number)


def _is_needed(module: str) -> bool:
    """The slow imports that the work may ask for later, when the caller would be waiting."""
    return module == "nutpie" or (
        module.startswith("hiergp.")
        and module.split(".")[1] not in ("cli", "plots", "report", "__main__")
    )


def _prepare(modules: list[str]) -> None:
    with warnings.catch_warnings(action="ignore"):
        for module in modules:
            import_module(module)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process of the terminal, and is for the caller to act on."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=worker.cache_clear)
