"""The one parallel map."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from hiergp.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str, *, threads: bool = False
) -> list[Result]:
    """`[function(item) for item in items]`, with a progress bar called `label`.

    `threads=True` is for work that releases the GIL. The function must return its result rather
    than write to shared arrays, and take any seed from its item: it may run on another machine.
    """
    items = list(items)
    results = []
    with track(label, len(items)) as advance:
        for item in items:
            results.append(function(item))
            advance()
    return results
