"""Numba compilation: cached on disk, free of the GIL, and announced when it happens."""

import multiprocessing
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

import hiergp

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise; NaN and infinity keep their meaning.
_SAFE_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def compiled(function: Function) -> Function:
    """Compile a loop over arrays and numbers."""
    loop = numba.njit(nogil=True, fastmath=_SAFE_FAST_MATH, error_model="numpy")(function)
    if hasattr(loop, "enable_caching"):  # not under NUMBA_DISABLE_JIT
        name = function.__qualname__
        function.__qualname__ = f"{name}-{_source_version()}"  # Numba names its cache files by this
        with suppress(RuntimeError):  # no folder can be written, so each run compiles
            loop.enable_caching()
            _remove_empty_files(loop.stats.cache_path)
        function.__qualname__ = name
    return cast(Function, loop)


def inner_loop(function: Function) -> Function:
    """Compile a function as part of its `@compiled` callers. It may not allocate an array.

    Numba then counts no references to its arguments, which would take half of its time.
    """
    return cast(Function, register_jitable(_nrt=False, error_model="numpy")(function))


@cache
def _source_version() -> str:
    """The version of hiergp, with a checksum of every file that holds compiled code.

    Numba watches a function's own file alone, and pip leaves its cache behind on an upgrade.
    """
    sources = (file.read_bytes() for file in sorted(Path(hiergp.__file__).parent.rglob("*.py")))
    compiled_code = b"".join(text for text in sources if b"@compiled" in text or b"numba" in text)
    return f"{hiergp.__version__}-{zlib.crc32(compiled_code):08x}"


@cache
def _remove_empty_files(folder: str) -> None:
    """A crash or a full disk can leave them, and Numba would then fail in every run."""
    for file in Path(folder).glob("*.nb[ic]"):
        with suppress(OSError):
            if not file.stat().st_size:
                file.unlink()


class _CompilationNotice(event.Listener):
    printed = False

    def on_start(self, compilation: Any) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith("hiergp.")
        if ours and not self.printed and multiprocessing.parent_process() is None:
            self.printed = True
            print("hiergp: compiling for this machine; later runs skip this.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
