"""Fresh worker processes. They take seconds to start, so they stay a while for the next job."""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

_IDLE_SECONDS = 300
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_NOT_FOR_WORKERS = ("hiergp.cli", "hiergp.__main__")


class Worker:
    def __init__(self) -> None:
        self._pool: Any = None
        self._last_used = 0.0
        self.engaged = threading.Lock()

    @property
    def awake(self) -> bool:
        return self._pool is not None and time.monotonic() - self._last_used < _IDLE_SECONDS

    def prepare(self) -> None:
        """Start, and make the slow imports now rather than while the caller waits for an item."""
        loaded = [name for name in list(sys.modules) if name.startswith(("hiergp.", "nutpie"))]
        self.run(_import, [name for name in loaded if not name.startswith(_NOT_FOR_WORKERS)])

    def run(self, task: Callable[..., Any], *arguments: Any) -> Any:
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

    def kill(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(wait=False, kill_workers=True)


@cache
def worker(number: int) -> Worker:
    return Worker()


def _import(modules: list[str]) -> None:
    with warnings.catch_warnings(action="ignore"):
        for module in modules:
            import_module(module)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process of the terminal, and is for the caller to act on."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=worker.cache_clear)
