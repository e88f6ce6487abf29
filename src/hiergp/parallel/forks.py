"""Copies of this process. On Linux one is ready in milliseconds, with everything loaded."""

import multiprocessing
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from hiergp.parallel.tasks import Outcome, packed, run_overheard

# Their native threads would be missing from a copy, which could then wait for ever.
_THREADED_LIBRARIES = ("jax", "nutpie", "tensorflow", "torch")


def can_fork() -> bool:
    """Whether no thread could hold a lock that a copy needs. Ours are named and hold none."""
    others = [thread for thread in threading.enumerate() if thread.name != "hiergp"]
    return (
        sys.platform == "linux"
        and others == [threading.main_thread()]
        and not any(name in sys.modules for name in _THREADED_LIBRARIES)
    )


class Fork:
    """It serves one map, whose function and items it has inherited."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._pipe, far_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(far_end, function, items), daemon=True
        )
        # Python warns of any threads, without knowing what `can_fork` does.
        with far_end, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._process.start()

    def run(self, places: list[int]) -> list[Outcome]:
        self._pipe.send(places)
        return list(pickle.loads(self._pipe.recv_bytes()))

    def kill(self) -> None:
        self._process.kill()

    def _serve(self, pipe: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._pipe.close()
        with suppress(Exception):  # the caller has gone, or a result cannot travel
            while True:
                pipe.send_bytes(packed(run_overheard(function, [items[p] for p in pipe.recv()])))
