"""Compilation of the small routines that filters call at every step."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def inner_loop(function: Function) -> Function:
    """Compile a function as part of its `@compiled` callers. It may not allocate an array.

    Numba then counts no references to its arguments, which would take half of its time.
    """
    return cast(Function, register_jitable(_nrt=False, error_model="numpy")(function))
