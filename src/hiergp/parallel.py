"""Independent jobs on several cores or on a Dask cluster, through joblib."""

import multiprocessing
import os
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hiergp._utils.blas import blas_libraries, one_blas_thread
from hiergp._utils.progress import track
from hiergp.errors import SettingError, require_count

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["using"]

Item = TypeVar("Item")
Result = TypeVar("Result")

# The work that repays worker processes: new ones must first import the libraries. A long fit is
# often a row of shorter maps, so earlier maps that workers could have shared count towards that.
_SECONDS_FOR_NEW_WORKERS = 2.0
_SECONDS_FOR_RUNNING_WORKERS = 0.2
_POLL_SECONDS = 0.05
_CLUSTER_TIMEOUT_SECONDS = 20

_cores: ContextVar[int | None] = ContextVar("cores", default=None)
_client: ContextVar[Any] = ContextVar("client", default=None)
_inside_job = ContextVar("inside_job", default=False)
_shareable_seconds = 0.0
_workers_ready = threading.Event()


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
            scheduler = stack.enter_context(_connect(scheduler))
        if scheduler is not None and not hasattr(scheduler, "submit"):
            raise SettingError(f"scheduler must be an address or a Client, not {scheduler!r}.")
        if scheduler is not None or cores is not None:
            stack.callback(_client.reset, _client.set(scheduler))
        yield


def core_count() -> int:
    """The cores that a parallel map may use here and now."""
    asked = _cores.get()
    if asked is None and (text := os.environ.get("HIERGP_CORES")):
        require_count("HIERGP_CORES", int(text) if text.isdecimal() else text)
        asked = int(text)
    if asked is None and multiprocessing.parent_process() is not None:
        return 1  # the user's own pool has the other cores
    return 1 if asked == 1 else min(asked or sys.maxsize, _available_cores())


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str, *, threads: bool = False
) -> list[Result]:
    """`[function(item) for item in items]`, with a progress bar called `label`.

    `threads=True` is for work that releases the GIL. The function must return its result rather
    than write to shared arrays, and take any seed from its item: it may run on another machine.
    Each of several items gets one BLAS thread wherever it runs, so all places round alike.
    """
    items = list(items)
    if len(items) < 2 or _inside_job.get():
        return [function(item) for item in items]
    with track(label, len(items)) as advance, one_blas_thread():
        jobs = _Jobs([partial(_run, function, item, os.getpid()) for item in items], advance)
        if (client := _dask_client()) is not None:
            _run_on_cluster(jobs, client)
        elif (cores := core_count()) > 1:
            _run_on_cores(jobs, cores, threads)
        return jobs.results()


class _Outcome(NamedTuple):
    value: Any
    error: Exception | None
    warnings: list[tuple[Any, ...]]


def _run(function: Callable[[Any], Any], item: Any, caller: int) -> _Outcome:
    """One job, in any thread or process. Another process sends its warnings back."""
    value, error, caught = None, None, []
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        stack.callback(_inside_job.reset, _inside_job.set(True))
        if os.getpid() != caller:
            caught = stack.enter_context(warnings.catch_warnings(record=True, action="always"))
        try:
            value = function(item)
        except Exception as raised:
            error = raised
    sent = [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
    return _Outcome(value, error, sent)


class _Jobs:
    """The calls of one map, and the outcomes that have come in."""

    def __init__(self, calls: list[Callable[[], _Outcome]], advance: Callable[[], None]) -> None:
        self.calls, self.advance = calls, advance
        self.waiting = deque(range(len(calls)))
        self.outcomes: dict[int, _Outcome] = {}

    def take(self) -> Iterator[int]:
        """Waiting jobs, each to one taker only, whichever thread asks."""
        with suppress(IndexError):
            while True:
                yield self.waiting.popleft()

    def record(self, index: int, outcome: _Outcome) -> None:
        self.outcomes[index] = outcome
        self.advance()
        if outcome.error is not None:
            self.waiting.clear()

    def run_with_joblib(self, **backend: Any) -> None:
        import joblib

        def numbered(index: int, call: Callable[[], _Outcome]) -> Callable[[], Any]:
            return lambda: (index, call())  # as an argument, Dask would lose it with a worker

        tasks = (joblib.delayed(numbered(index, self.calls[index]))() for index in self.take())
        with joblib.parallel_config(**backend):
            for index, outcome in joblib.Parallel(return_as="generator_unordered")(tasks):
                self.record(index, outcome)

    def results(self) -> list[Any]:
        """Run here what has not run. Warnings and the first error come as from a plain loop."""
        values: list[Any] = []
        shown: dict[Any, Any] = {}
        for index, call in enumerate(self.calls):
            if index not in self.outcomes:
                self.record(index, call())
            outcome = self.outcomes[index]
            for message, category, file, line in outcome.warnings:
                warnings.warn_explicit(message, category, file, line, registry=shown)
            if outcome.error is not None:
                raise outcome.error
            values.append(outcome.value)
        return values


def _run_on_cores(jobs: _Jobs, cores: int, threads: bool) -> None:
    """Work through the jobs in turn until the rest are worth handing to joblib."""
    global _shareable_seconds
    began, serial_ended = time.monotonic(), threading.Event()

    def hand_over() -> None:  # in a thread, so that a long first job does not hold back the others
        while not serial_ended.wait(_POLL_SECONDS):
            pace = (time.monotonic() - began) / (len(jobs.outcomes) + 1)
            waiting = pace * len(jobs.waiting)
            if not threads and not _workers_ready.is_set():
                if _shareable_seconds + waiting > _SECONDS_FOR_NEW_WORKERS:
                    _start_workers(cores)
            elif waiting > _SECONDS_FOR_RUNNING_WORKERS:
                serial_ended.set()
                with suppress(Exception):  # what a worker could not do, `results` does
                    jobs.run_with_joblib(backend="threading" if threads else "loky", n_jobs=cores)

    thread = threading.Thread(target=hand_over, name="hiergp", daemon=True)
    thread.start()
    try:
        for index in jobs.take():
            jobs.record(index, jobs.calls[index]())
            if serial_ended.is_set():
                break
        serial_ended.set()
        thread.join()
    finally:  # after Ctrl-C, no further job starts
        serial_ended.set()
        jobs.waiting.clear()
    if not threads and (elapsed := time.monotonic() - began) > _SECONDS_FOR_RUNNING_WORKERS:
        _shareable_seconds += elapsed


@cache
def _start_workers(cores: int) -> None:
    """Have joblib's workers import what this process has, while the work here goes on."""
    import joblib

    def start() -> None:
        modules = [name for name in list(sys.modules) if name.startswith("hiergp.")]
        with suppress(Exception):  # without workers the jobs run in turn
            joblib.Parallel(cores, "loky")([joblib.delayed(_prepare_worker)(modules)] * cores)
            _workers_ready.set()

    threading.Thread(target=start, name="hiergp", daemon=True).start()


def _prepare_worker(modules: list[str]) -> None:
    for name in modules:
        import_module(name)


def _run_on_cluster(jobs: _Jobs, client: "Client") -> None:
    """joblib would wait for ever on a cluster that has died, so watch it from here."""
    failures: list[object] = []

    def run() -> None:
        try:
            jobs.run_with_joblib(backend="dask", client=client, n_jobs=-1)
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=run, name="hiergp", daemon=True)
    thread.start()
    idle_seconds = 0
    try:
        while thread.is_alive() and not failures:
            _require_workers(client)
            thread.join(1)
            # joblib is not told of a job that Dask gives up, so the only sign is an idle client.
            busy = any(future.status == "pending" for future in list(client.futures.values()))
            idle_seconds = 0 if busy else idle_seconds + 1
            if idle_seconds > _CLUSTER_TIMEOUT_SECONDS:
                failures.append("a job was lost")
    finally:
        jobs.waiting.clear()
    if failures:
        raise SettingError(
            "The Dask cluster could not finish the work. Check that it runs, and that its workers "
            f"have enough memory and this version of hiergp. The cause: {failures[0]}"
        )


def _require_workers(client: "Client") -> None:
    try:
        client.wait_for_workers(1, timeout=_CLUSTER_TIMEOUT_SECONDS)
    except Exception:
        raise SettingError(
            "The Dask scheduler has no workers, or no longer answers. Start them and run again."
        ) from None


def _connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise SettingError("A scheduler needs Dask: pip install distributed.") from None
    try:
        return Client(address, timeout=_CLUSTER_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise SettingError(
            f"No Dask scheduler answers at {address}. Check that it runs, and that the address "
            "has the form tcp://HOST:PORT."
        ) from None


def _dask_client() -> "Client | None":
    """The client given to `using`, or else the one that the user has open, if any."""
    if _client.get() is None and _cores.get() is None and "distributed" in sys.modules:
        with suppress(ValueError):
            sys.modules["distributed"].get_worker()
            return None  # a task that waits for tasks can deadlock the cluster
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return _client.get()


@cache
def _available_cores() -> int:
    """The cores of the machine, less what CPU affinity or a container's quota withholds."""
    import joblib

    return int(joblib.cpu_count())
