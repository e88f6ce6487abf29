"""Numba compilation: cached on disk, free of the GIL, and announced when it happens."""

import multiprocessing
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise; NaN and infinity keep their meaning.
_SAFE_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def compiled(function: Function) -> Function:
    """Compile a loop over arrays and numbers."""
    compiler = numba.njit(cache=True, nogil=True, fastmath=_SAFE_FAST_MATH, error_model="numpy")
    return cast(Function, compiler(function))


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
