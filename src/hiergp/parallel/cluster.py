"""The map on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hiergp.errors import SettingError
from hiergp.parallel.tasks import Outcome, packed, run_packed

_PATIENCE_SECONDS = 15
_MOST_TASKS = 1000


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise SettingError("A scheduler needs Dask: pip install distributed.") from None
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise SettingError(
            f"No Dask scheduler answers at {address}. Check that it runs, and that the address "
            "has the form tcp://HOST:PORT."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=4 * _PATIENCE_SECONDS)
        except TimeoutError:
            raise SettingError(f"The scheduler at {address} has no workers. Start some.") from None
        yield client


def on_cluster(
    client: Any,
    function: Callable[[Any], Any],
    items: Sequence[Any],
    advance: Callable[[int], None],
) -> list[Outcome]:
    from distributed import KilledWorker, as_completed

    # Sent once, as a task: unlike scattered data, that survives the loss of its worker.
    work = client.submit(bytes, packed(function), pure=False)
    size = len(items) // _MOST_TASKS + 1
    batches = [packed(items[start : start + size]) for start in range(0, len(items), size)]
    futures = client.map(run_packed, [work] * len(batches), batches, pure=False)
    try:
        for _ in as_completed(futures, loop=client.loop):
            advance(size)
        return [outcome for batch in client.gather(futures) for outcome in batch]
    except KilledWorker:
        raise SettingError(
            "One task ended several workers of the cluster in turn. Give them more memory."
        ) from None
    except ImportError as error:
        raise SettingError(f"The cluster's workers need the same packages: {error}.") from None
    finally:
        client.cancel([work, *futures])
