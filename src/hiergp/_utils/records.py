"""The mark of a class that a saved fit may hold."""

from dataclasses import MISSING, fields
from typing import Any, ClassVar


class Record:
    """A frozen dataclass whose fields are plain values, arrays, tables or other records.

    A saved fit is a tree of records, so class names and field names are part of the file format.
    What can be worked out again, such as a factorisation, belongs in a `cached_property`.
    """

    kinds: ClassVar[dict[str, type["Record"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("hiergp."):
            known = Record.kinds.setdefault(cls.__name__, cls)
            if known.__module__ != cls.__module__:
                raise TypeError(f"Two records are called {cls.__name__}.")


def as_call(record: Any) -> str:
    """The call that makes `record`, without the arguments that are at their defaults."""
    shown = [
        f"{field.name}={'<table>' if hasattr(value, 'columns') else repr(value)}"
        for field in fields(record)
        if (value := getattr(record, field.name)) is not field.default
        and (field.default is MISSING or repr(value) != repr(field.default))
    ]
    return f"{type(record).__name__}({', '.join(shown)})"
