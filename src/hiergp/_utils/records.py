"""The base of every class that a saved fit may hold."""

from dataclasses import MISSING, fields
from typing import Any, ClassVar


class Record:
    """A frozen dataclass whose fields are plain values, arrays, tables or other records.

    A saved fit is a tree of records. The file knows a class by its tag, as in
    ``class Lag(Record, tag="lag")``, and a field by its name without leading underscores. So a
    class may be renamed or moved, and gain a field with a default. Any other change needs a step in
    `io/saved/upgrades.py`. What can be worked out again belongs in a `cached_property`.
    """

    _classes_by_tag: ClassVar[dict[str, type["Record"]]] = {}
    _tag: ClassVar[str | None] = None

    def __init_subclass__(cls, tag: str | None = None) -> None:
        super().__init_subclass__()
        cls._tag = tag  # never inherited, so that a user's subclass is not saved as its base
        if tag is not None:
            known = Record._classes_by_tag.setdefault(tag, cls)
            if known.__qualname__ != cls.__qualname__:
                raise TypeError(f"{known.__name__} and {cls.__name__} share the tag {tag!r}.")


def non_default_fields(instance: Any) -> dict[str, Any]:
    """The fields of a dataclass that differ from their defaults."""
    return {
        field.name: value
        for field in fields(instance)
        if (value := getattr(instance, field.name)) is not field.default
        and (field.default is MISSING or repr(value) != repr(field.default))
    }


def as_call(record: Any) -> str:
    """The call that makes `record`, without the arguments that are at their defaults."""
    arguments = [
        f"{name}={'<table>' if hasattr(value, 'columns') else repr(value)}"
        for name, value in non_default_fields(record).items()
    ]
    return f"{type(record).__name__}({', '.join(arguments)})"
