"""Records as a file holds them, and the objects that are built from them.

A record is known by its tag, and a field by its name without leading underscores, so classes can be
renamed and moved. A field that a file lacks takes its default. Any other change of shape is a
numbered step in `upgrades`. Format 1 has class names in place of tags, and no checksum.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

from hiergp._utils.records import Record

ClassFinder: TypeAlias = Callable[[str], type[Record]]


@dataclasses.dataclass
class SavedRecord:
    """A record's tag and its decoded fields, which an upgrade may change."""

    tag: str
    fields: dict[str, Any]


def saved_fields(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    """The fields of a record or its class, by the names that a file gives them."""
    return {field.name.lstrip("_"): field for field in dataclasses.fields(kind)}


def map_records(function: Callable[[SavedRecord], Any], value: Any) -> Any:
    """`value` with `function` applied to each record in it, the innermost first."""
    if isinstance(value, SavedRecord):
        return function(SavedRecord(value.tag, map_records(function, value.fields)))
    if isinstance(value, dict):
        return {key: map_records(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_records(function, item) for item in value)
    return value


def build(find_class: ClassFinder, saved: SavedRecord) -> Record:
    """The object that `saved` stands for. Fields that the file lacks take their defaults."""
    kind = find_class(saved.tag)
    fields = saved_fields(kind)
    if unknown := saved.fields.keys() - fields.keys():
        raise ValueError(f"The record {saved.tag} has no fields {sorted(unknown)}.")
    record = object.__new__(kind)  # the fields were checked and settled before saving
    for name, field in fields.items():
        value = saved.fields[name] if name in saved.fields else _default(field)
        object.__setattr__(record, field.name, value)
    return record


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING:
        raise ValueError(f"The field {field.name} is absent.")
    return field.default
