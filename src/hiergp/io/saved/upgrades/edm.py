"""Format 1 to 2 for GP-EDM, fisheries and what all lag models share."""

from collections.abc import Callable

from hiergp.io.saved.records import SavedRecord

_FITS = ("gpedm_fit", "fishery_fit", "neighbour_fit", "mdr_fit")


def _with_training_data(fit: SavedRecord) -> SavedRecord:
    """A fit's table and index became one record, which also lists the measured columns."""
    fields = dict(fit.fields)
    step_models = [step_model.fields for step_model in fields["step_models"]]
    targets = [step_model["target"] for step_model in step_models]
    sources = [
        lag.fields["column"] for lag in step_models[0]["lags"] if lag.fields["kind"] != "interval"
    ]
    data = {
        "table": fields.pop("table"),
        "panel_index": fields.pop("layout"),
        "columns": tuple(dict.fromkeys([*targets, *sources])),
    }
    return SavedRecord(fit.tag, fields | {"data": SavedRecord("training_data", data)})


def _with_exact_lags(model: SavedRecord) -> SavedRecord:
    """Refits of a format 1 model, as in validation, must not start to estimate an error."""
    return SavedRecord(model.tag, dict(model.fields) | {"observation_noise": 0})


RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "panel_index": {"clock": "time_step"},
    "escapement": {"latitude": "plausible_ratio"},
    "inputs": {"nonlinear": "gp_lags", "fed_back": "response_lags"},
    "line": {"pivots": "centres"},
    "scaling": {"spreads": "scales"},
    "gp_one_step": {
        "surface": "gp",
        "inputs": "features",
        "line": "linear_prior",
        "new_groups": "new_group_refusal",
    },
    **{tag: {"rules": "step_models"} for tag in _FITS},
}
RESHAPES: dict[str, Callable[[SavedRecord], SavedRecord]] = {
    **dict.fromkeys(_FITS, _with_training_data),
    "gpedm": _with_exact_lags,
}
