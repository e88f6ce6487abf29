"""A progress bar for long work, shown only on a terminal."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_QUIET_SECONDS = 0.7
_REFRESH_SECONDS = 0.15
_one_bar = threading.Lock()


@contextmanager
def track(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. Only the outermost work gets a bar, once it proves slow."""
    watched = sys.stderr is not None and sys.stderr.isatty()
    if not (watched and multiprocessing.parent_process() is None and _one_bar.acquire(False)):
        yield lambda steps=1: None
        return
    with ExitStack() as stack:
        stack.callback(_one_bar.release)
        bar = _Bar(label, total)
        bar.start()
        stack.callback(bar.join)
        stack.callback(bar.finished.set)
        yield bar.advance


class _Bar(threading.Thread):
    """Drawn by a thread of its own, so that it appears and ticks during one long step."""

    def __init__(self, label: str, total: int | None) -> None:
        super().__init__(name="hiergp", daemon=True)
        self.finished = threading.Event()
        self._label, self._total, self._done = label, total, 0
        self._began = time.monotonic()
        self._display = _display()  # here, so that no import is under way when a map forks

    def advance(self, steps: int = 1) -> None:
        self._done += steps

    def run(self) -> None:
        if self.finished.wait(_QUIET_SECONDS):
            return
        with self._display as bar:
            task = bar.add_task(self._label, total=self._total, seconds=0)
            while not self.finished.wait(_REFRESH_SECONDS):
                seconds = time.monotonic() - self._began
                bar.update(task, completed=self._done, seconds=seconds, refresh=True)


def _display() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[seconds]:.0f} s"),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
