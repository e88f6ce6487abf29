"""What surrounds every command: its shared options, its warnings and its failures."""

import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from typing import Any, NoReturn

import typer

from hiergp.cli.job import Input
from hiergp.errors import DataError, SettingError
from hiergp.report.escaping import printable


def command(function: Callable[..., None]) -> Callable[..., None]:
    """`function` for typer. A parameter that is a dataclass becomes an option for each field."""
    own = dict(inspect.signature(function, eval_str=True).parameters)
    option_groups = {
        name: own.pop(name).annotation for name in list(own) if _is_option_group(own[name])
    }
    shared = {name: inspect.signature(kind).parameters for name, kind in option_groups.items()}

    @functools.wraps(function)
    def run(**given: Any) -> None:
        groups = {
            name: kind(**{option: given.pop(option) for option in shared[name]})
            for name, kind in option_groups.items()
        }
        jobs = [group for group in groups.values() if isinstance(group, Input)]
        with _error_messages(), _collected_warnings(jobs), ExitStack() as stack:
            for job in jobs:
                stack.enter_context(job.running())
            function(**given, **groups)

    listed = [*own.values(), *(option for group in shared.values() for option in group.values())]
    listed.sort(key=lambda option: option.default is not option.empty)
    parameters = [option.replace(kind=option.KEYWORD_ONLY) for option in listed]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in parameters}
    return run


def _is_option_group(parameter: inspect.Parameter) -> bool:
    return is_dataclass(parameter.annotation)


@contextmanager
def _collected_warnings(jobs: list[Input]) -> Iterator[None]:
    """Each warning once, after the results, unless they include it as a caution."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    printed = [caution for job in jobs for caution in job.printed_cautions]
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        if not any(caution in message for caution in printed):
            print(f"Warning: {printable(message)}", file=sys.stderr)


@contextmanager
def _error_messages() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        _stop("Interrupted.", 130)
    except (typer.Exit, typer.BadParameter, BrokenPipeError):
        raise
    except Exception as error:
        if os.environ.get("HIERGP_DEBUG"):
            raise
        _stop(f"Error: {_error_message(error)}", 1)


def _error_message(error: Exception) -> str:
    if isinstance(error, DataError | SettingError):
        return str(error)
    if isinstance(error, OSError):
        return ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    if isinstance(error, MemoryError):
        return "The memory ran out. Use fewer rows, or fewer --cores."
    return f"hiergp failed with {error!r}. This is a bug: HIERGP_DEBUG=1 shows where."


def _stop(message: str, status: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    raise typer.Exit(status) from None
