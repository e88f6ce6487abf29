"""Independent jobs on several cores or on a Dask cluster."""

import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from hiergp._utils.blas import blas_libraries, one_blas_thread
from hiergp._utils.progress import track
from hiergp.errors import SettingError, require_count
from hiergp.parallel.cluster import connect, open_client, run_on_cluster
from hiergp.parallel.jobs import Job, Outcome, inside_job, run_job
from hiergp.parallel.local import available_cores, run_locally

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["using"]

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores: ContextVar[int | None] = ContextVar("cores", default=None)
_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def using(cores: int | None = None, *, scheduler: "str | Client | None" = None) -> Iterator[None]:
    """Set where hiergp's parallel work runs, inside a ``with`` block.

    Parameters
    ----------
    cores : int, optional
        The most cores to use. By default all that the process may use, or ``HIERGP_CORES``.
    scheduler : str or distributed.Client, optional
        A Dask scheduler's address, or a client of it.

    Yields
    ------
    None
        The setting holds until the block ends.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.ricker_network(2, 40)
    >>> with hg.parallel.using(cores=1):
    ...     fit = hg.SMap(y=["x1", "x2"], time="time", E=1).fit(table)
    """
    with ExitStack() as stack:
        if cores is not None:
            require_count("cores", cores)
            stack.callback(_cores.reset, _cores.set(cores))
            threads = [library["num_threads"] for library in blas_libraries().info()]
            stack.enter_context(blas_libraries().limit(limits=min([cores, *threads])))
        if isinstance(scheduler, str):
            scheduler = stack.enter_context(connect(scheduler))
        if scheduler is not None and not hasattr(scheduler, "submit"):
            raise SettingError(f"scheduler must be an address or a Client, not {scheduler!r}.")
        if scheduler is not None or cores is not None:
            stack.callback(_client.reset, _client.set(scheduler))
        yield


def core_count() -> int:
    """The cores that a parallel map may use here and now."""
    allowed = _allowed_cores()
    return 1 if allowed == 1 else min(allowed, available_cores())


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str, *, threads: bool = False
) -> list[Result]:
    """`[function(item) for item in items]`, with a progress bar called `label`.

    `threads=True` is for work that releases the GIL. The function must return its result rather
    than write to shared arrays, and take any seed from its item: it may run on another machine.
    Each of several items gets one BLAS thread wherever it runs, so all places round alike.
    """
    items = list(items)
    if len(items) < 2 or inside_job.get():
        return [function(item) for item in items]
    jobs: list[Job] = [partial(run_job, function, item, os.getpid()) for item in items]
    values: list[Result] = []
    shown: dict[Any, Any] = {}
    with (
        track(label, len(items)) as advance,
        one_blas_thread(),
        closing(_run(jobs, threads)) as outcomes,
    ):
        for outcome in outcomes:  # warnings and the first error come as from a plain loop
            for message, category, file, line in outcome.warnings:
                warnings.warn_explicit(message, category, file, line, registry=shown)
            if outcome.error is not None:
                raise outcome.error
            values.append(outcome.value)
            advance()
    return values


def _run(jobs: list[Job], threads: bool) -> Generator[Outcome, None, None]:
    client = _client.get()
    if client is None and _cores.get() is None:
        client = open_client()
    if client is not None:
        yield from run_on_cluster(jobs, client)
    elif (cores := _allowed_cores()) > 1:
        yield from run_locally(jobs, cores, threads)
    else:
        yield from (job() for job in jobs)


def _allowed_cores() -> int:
    """The most cores that the user allows."""
    if (cores := _cores.get()) is not None:
        return cores
    if text := os.environ.get("HIERGP_CORES"):
        require_count("HIERGP_CORES", int(text) if text.isdecimal() else text)
        return int(text)
    # In a worker of the user's own pool, that pool has the other cores.
    return sys.maxsize if multiprocessing.parent_process() is None else 1
