"""Numba compilation: cached on disk, free of the GIL, and announced when it happens."""

import multiprocessing
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise; NaN and infinity keep their meaning.
_SAFE_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def compiled(function: Function) -> Function:
    """Compile a loop over arrays and numbers."""
    loop = numba.njit(nogil=True, fastmath=_SAFE_FAST_MATH, error_model="numpy")(function)
    # Where neither the package's folder nor the user's cache can be written, each run compiles.
    if hasattr(loop, "enable_caching"):  # not under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):
            loop.enable_caching()
    return cast(Function, loop)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, compilation: Any) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith("hiergp.")
        if ours and not self.announced and multiprocessing.parent_process() is None:
            self.announced = True
            print("hiergp: compiling for this machine; later runs skip this.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
