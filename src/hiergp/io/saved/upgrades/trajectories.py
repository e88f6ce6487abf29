"""Format 1 to 2 for trajectory fits."""

from collections.abc import Callable

from hiergp.io.saved.records import SavedRecord


def _with_design(fit: SavedRecord) -> SavedRecord:
    """The specification and the table moved from the fit into its design."""
    fields = dict(fit.fields)
    design = {name: fields.pop(name) for name in ("model", "table")}
    return SavedRecord(fit.tag, fields | {"design": SavedRecord("trajectory_design", design)})


RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "resolved_model": {"habits": "volatility"},
    "trajectory_fit": {"form": "resolved"},
}
RESHAPES: dict[str, Callable[[SavedRecord], SavedRecord]] = {"trajectory_fit": _with_design}
