"""One job of a parallel map, as any thread or process runs it."""

import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

from hiergp._utils.blas import one_blas_thread

inside_job = ContextVar("inside_job", default=False)


class Outcome(NamedTuple):
    value: Any
    error: Exception | None
    warnings: list[tuple[Any, ...]]


Job: TypeAlias = Callable[[], Outcome]


def run_job(function: Callable[[Any], Any], item: Any, caller_pid: int) -> Outcome:
    """`function(item)`. A process other than the caller's sends its warnings back."""
    value, error, caught = None, None, []
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        stack.callback(inside_job.reset, inside_job.set(True))
        if os.getpid() != caller_pid:
            caught = stack.enter_context(warnings.catch_warnings(record=True, action="always"))
        try:
            value = function(item)
        except Exception as raised:
            error = raised
    sent = [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
    return Outcome(value, error, sent)
