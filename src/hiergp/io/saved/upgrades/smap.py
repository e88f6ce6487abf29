"""Format 1 to 2 for the S-map family."""

from collections.abc import Callable

from hiergp.io.saved.records import SavedRecord

RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "neighbour_library": {"examples": "training_set", "spread": "scale"},
    "error_variance": {"reach": "typical_distance"},
}


def _with_fields(**fields: object) -> Callable[[SavedRecord], SavedRecord]:
    return lambda record: SavedRecord(record.tag, record.fields | fields)


RESHAPES: dict[str, Callable[[SavedRecord], SavedRecord]] = {
    "neighbour_library": _with_fields(invariant_ties=False),
    "neighbour_one_step": _with_fields(damped=False),
}
