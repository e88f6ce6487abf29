"""The number of threads that the linear algebra libraries use."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_saved_counts: list[Any] = []


@cache
def blas_libraries() -> Any:
    """The loaded libraries. SciPy brings its own, which must be imported to be found."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context for work on small matrices, which more threads would only slow.

    Each thread sets the limit, since OpenMP keeps one for each. Other libraries keep one for the
    process, so only the last thread to leave restores it.
    """
    with _lock:
        counts = [(library, library.num_threads) for library in blas_libraries().lib_controllers]
        _saved_counts.append(counts)
        for library, _ in counts:
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            counts = _saved_counts.pop()
            if not _saved_counts:
                for library, count in counts:
                    library.set_num_threads(count)
