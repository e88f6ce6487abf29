"""The map itself. The caller always works, so helpers that are slow to start cost it nothing."""

import contextvars
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from hiergp.parallel.agenda import Agenda
from hiergp.parallel.cluster import on_cluster
from hiergp.parallel.settings import core_count, dask_client
from hiergp.parallel.tasks import Outcome, attempt, delivered, inside_map
from hiergp.parallel.threads import one_blas_thread
from hiergp.parallel.workers import worker
from hiergp.progress import track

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
            with one_blas_thread():
                outcomes = _on_this_machine(function, items, Agenda(len(items), advance), threads)
    return delivered(outcomes)


def _on_this_machine(
    function: Callable[[Any], Any], items: Sequence[Any], agenda: Agenda, threads: bool
) -> list[Outcome]:
    helpers = range(1, min(core_count(), len(items)))
    try:
        for number in helpers:
            work = _help_in_thread if threads else worker(number).help
            run = contextvars.copy_context().run
            threading.Thread(target=run, args=(work, agenda, function, items), daemon=True).start()
        while (place := agenda.take_or_wait()) is not None:
            agenda.settle(place, attempt(function, items[place]))
    except BaseException:
        for number in () if threads else helpers:
            worker(number).kill()
        raise
    finally:
        agenda.close()
    return agenda.outcomes()


def _help_in_thread(agenda: Agenda, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    while places := agenda.take():
        outcome = None
        try:
            outcome = attempt(function, items[places[0]])
        finally:
            agenda.settle(places[0], outcome)
