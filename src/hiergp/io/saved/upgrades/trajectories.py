"""Format 1 to 2 for trajectory fits."""

from collections.abc import Callable

from hiergp.io.saved.records import SavedRecord


def _with_design(fit: SavedRecord) -> SavedRecord:
    """The specification and the table moved from the fit into its design."""
    fields = dict(fit.fields)
    design = {name: fields.pop(name) for name in ("model", "table")} | {"format_1": True}
    return SavedRecord(fit.tag, fields | {"design": SavedRecord("trajectory_design", design)})


def _with_repeats(resolved: SavedRecord) -> SavedRecord:
    """Repeated readings became a term of their own."""
    if (volatility := resolved.fields.get("volatility")) is None:
        return resolved
    repeats = {"rate": volatility.fields["repeat_rate"], "gap": volatility.fields["gap"]}
    return SavedRecord(resolved.tag, resolved.fields | {"repeats": SavedRecord("repeats", repeats)})


RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "resolved_model": {"habits": "volatility"},
    "trajectory_fit": {"form": "resolved"},
}
RESHAPES: dict[str, Callable[[SavedRecord], SavedRecord]] = {
    "resolved_model": _with_repeats,
    "trajectory_fit": _with_design,
}
