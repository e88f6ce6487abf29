"""Format 1 to 2 for the S-map family."""

from collections.abc import Callable

from hiergp.io.saved.records import SavedRecord

RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "neighbour_library": {"examples": "training_set", "spread": "scale"},
    "error_variance": {"reach": "typical_distance"},
}
RESHAPES: dict[str, Callable[[SavedRecord], SavedRecord]] = {
    "neighbour_library": lambda library: SavedRecord(
        library.tag, library.fields | {"invariant_ties": False}
    ),
}
