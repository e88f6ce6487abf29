"""A progress bar for long work, shown only on a terminal."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 0.5
_one_bar = threading.Lock()


@contextmanager
def track(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. Only the outermost work gets a bar, once it proves slow."""
    watched = sys.stderr is not None and sys.stderr.isatty()
    if not (watched and multiprocessing.parent_process() is None and _one_bar.acquire(False)):
        yield lambda steps=1: None
        return
    bar = _bar()
    task = bar.add_task(label, total=total)
    shown_from = time.monotonic() + _QUIET_SECONDS

    def advance(steps: int = 1) -> None:
        bar.advance(task, steps)
        if time.monotonic() > shown_from:
            bar.start()

    try:
        yield advance
    finally:
        bar.stop()
        _one_bar.release()


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    return Progress(label, BarColumn(), TimeElapsedColumn(), console=console, transient=True)
