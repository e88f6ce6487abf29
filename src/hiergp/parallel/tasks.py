"""One item's work, here or in another process."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from hiergp.parallel.threads import Shared, one_blas_thread

inside_map = ContextVar("inside_map", default=False)
_heard: ContextVar[list[tuple[Any, ...]] | None] = ContextVar("heard", default=None)


class Outcome(NamedTuple):
    value: Any = None
    error: Exception | None = None
    warned: tuple[tuple[Any, ...], ...] = ()


def attempt(function: Callable[[Any], Any], item: Any) -> Outcome:
    token = inside_map.set(True)
    try:
        return Outcome(function(item))
    except Exception as error:
        return Outcome(error=error)
    finally:
        inside_map.reset(token)


def delivered(outcomes: list[Outcome]) -> list[Any]:
    """The values. The warnings and the first error come as a plain loop would have given them."""
    shown: dict[Any, Any] = {}
    for outcome in outcomes:
        for message, category, file, line in outcome.warned:
            warnings.warn_explicit(message, category, file, line, registry=shown)
        if outcome.error is not None:
            raise outcome.error
    return [outcome.value for outcome in outcomes]


def packed(work: Any) -> bytes:
    """`work` for another process, with any lambdas and functions from the user's script."""
    import cloudpickle

    return bytes(cloudpickle.dumps(work))


def run_packed(function: bytes, items: bytes) -> list[Outcome]:
    return run_overheard(pickle.loads(function), pickle.loads(items))


def run_overheard(function: Callable[[Any], Any], items: list[Any]) -> list[Outcome]:
    """What another process runs. Its warnings travel back with the results."""
    outcomes = []
    with one_blas_thread(), _listening:
        for item in items:
            heard: list[tuple[Any, ...]] = []
            token = _heard.set(heard)
            outcomes.append(attempt(function, item)._replace(warned=tuple(heard)))
            _heard.reset(token)
    return outcomes


@contextmanager
def _diverted_warnings() -> Iterator[None]:
    def hear(message: Any, category: Any, file: str, line: int, *rest: Any) -> None:
        if (heard := _heard.get()) is None:
            show(message, category, file, line, *rest)
        else:
            heard.append((str(message), category, file, line))

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        show, warnings.showwarning = warnings.showwarning, hear  # type: ignore[assignment]
        yield


_listening = Shared(_diverted_warnings)
