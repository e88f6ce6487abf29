"""Settings of the whole process that several threads need at once."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from typing import Any


class Shared:
    """A context that the first thread to arrive enters, and the last to leave exits."""

    def __init__(self, make: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._users = 0
        self._stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._make())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


@cache
def blas() -> Any:
    """The linear algebra libraries. SciPy brings its own, which must be loaded to be found."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_one_thread = Shared(lambda: blas().limit(limits=1))


def one_blas_thread() -> Shared:
    """A context for work on small matrices, which more threads would only slow."""
    return _one_thread
