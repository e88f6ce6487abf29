"""Jobs on a Dask cluster."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from hiergp.errors import SettingError
from hiergp.parallel.jobs import Job, Outcome

if TYPE_CHECKING:
    from distributed import Client

_TIMEOUT_SECONDS = 20  # enough for Dask to restart a worker that has died


def run_on_cluster(jobs: list[Job], client: "Client") -> Iterator[Outcome]:
    """The outcomes in order."""
    futures = []
    try:
        # In a closure, since Dask would take a job's own arguments apart in search of futures.
        futures += [client.submit(lambda job=job: job(), pure=False) for job in jobs]
        for future in futures:
            while not future.done():  # Dask would wait for ever on a cluster with no workers
                client.wait_for_workers(1, timeout=_TIMEOUT_SECONDS)
                with suppress(TimeoutError):
                    future.exception(timeout=1)
            yield future.result()
    except Exception as error:
        raise SettingError(
            "The Dask cluster could not finish the work. Check that it runs, and that it has "
            f"workers with enough memory and this version of hiergp. The cause: {error}"
        ) from None
    finally:
        for future in futures:
            future.release()


def connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise SettingError("A scheduler needs Dask: pip install distributed.") from None
    try:
        return Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise SettingError(
            f"No Dask scheduler answers at {address}. Check that it runs, and that the address "
            "has the form tcp://HOST:PORT."
        ) from None


def open_client() -> "Client | None":
    """The client that the user has open, if any."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            distributed.get_worker()
            return None  # a task that waits for tasks can deadlock the cluster
        with suppress(ValueError):
            return distributed.default_client()
    return None
