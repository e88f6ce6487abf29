"""How many cores to use, or which cluster."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from hiergp.errors import SettingError, require_count
from hiergp.parallel.threads import blas

_cores: ContextVar[int | None] = ContextVar("cores", default=None)
_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def using(cores: int | None = None, *, scheduler: Any = None) -> Iterator[None]:
    """Inside this block, use at most `cores` cores, or a Dask scheduler (an address or client)."""
    with ExitStack() as stack:
        if cores is not None:
            require_count("cores", cores)
            stack.callback(_cores.reset, _cores.set(cores))
            threads = [pool["num_threads"] for pool in blas().info()]
            stack.enter_context(blas().limit(limits=min([cores, *threads])))
        if isinstance(scheduler, str):
            from hiergp.parallel.cluster import connected

            scheduler = stack.enter_context(connected(scheduler))
        if scheduler is not None and not hasattr(scheduler, "submit"):
            raise SettingError(f"scheduler must be an address or a Client, not {scheduler!r}.")
        if scheduler is not None or cores is not None:
            stack.callback(_client.reset, _client.set(scheduler))
        yield


def core_count() -> int:
    """The cores that a parallel map may use here and now."""
    asked = _cores.get() or _from_environment()
    if asked is None and multiprocessing.parent_process() is not None:
        return 1  # the user's own pool has the other cores
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _granted()
    most = min(allowed, asked or allowed)
    return most if most == 1 else min(most, _granted())


def dask_client() -> Any:
    """The client given to `using`, or else the one that the user has open, if any."""
    if _client.get() is None and _cores.get() is None and "distributed" in sys.modules:
        with suppress(ValueError):
            sys.modules["distributed"].get_worker()
            return None  # a task that waits for tasks can deadlock the cluster
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return _client.get()


def _from_environment() -> int | None:
    text = os.environ.get("HIERGP_CORES")
    if not text:
        return None
    require_count("HIERGP_CORES", int(text) if text.isdecimal() else text)
    return int(text)


@cache
def _granted() -> int:
    """The cores of the machine, less what a container's quota withholds."""
    import joblib

    return int(joblib.cpu_count())
