"""A progress bar for long work, shown only on a terminal."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

_QUIET_SECONDS = 0.7  # for shorter work a bar would only flicker
_one_bar = threading.Lock()


@contextmanager
def track(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. Only the outermost work gets a bar, once it proves slow."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not (on_terminal and multiprocessing.parent_process() is None and _one_bar.acquire(False)):
        yield lambda steps=1: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    show = threading.Timer(_QUIET_SECONDS, bar.start)
    show.start()
    try:
        yield partial(bar.advance, bar.add_task(label, total=total))
    finally:
        show.cancel()
        show.join()
        bar.live.stop()
        _one_bar.release()
