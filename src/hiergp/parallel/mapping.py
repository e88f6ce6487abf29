"""The map itself."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from hiergp._utils.progress import track
from hiergp.parallel.agenda import Agenda
from hiergp.parallel.cluster import on_cluster
from hiergp.parallel.crew import Crew
from hiergp.parallel.settings import core_count, dask_client
from hiergp.parallel.tasks import delivered, inside_map
from hiergp.parallel.threads import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str, *, threads: bool = False
) -> list[Result]:
    """`[function(item) for item in items]`, with a progress bar called `label`.

    `threads=True` is for work that releases the GIL. The function must return its result rather
    than write to shared arrays, and take any seed from its item: it may run on another machine.
    Each of several items gets one BLAS thread wherever it runs, so all places round alike.
    """
    items = list(items)
    if len(items) < 2 or inside_map.get():
        return [function(item) for item in items]
    with track(label, len(items)) as advance:
        if (client := dask_client()) is not None:
            outcomes = on_cluster(client, function, items, advance)
        else:
            helpers = min(core_count(), len(items)) - 1
            with one_blas_thread():
                outcomes = Crew(function, items, Agenda(len(items), advance), helpers).run(threads)
    return delivered(outcomes)
