"""The steps that bring a saved fit from each released format to the next.

This is the only place for names that the source no longer uses.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from hiergp.io.saved.records import SavedRecord, map_records

Step: TypeAlias = Callable[[SavedRecord], SavedRecord]

FORMAT = 2

# Format 1 knew a record by the name of its class.
_FORMAT_1_TAGS = {
    "Autoregression": "autoregression",
    "Beta": "beta",
    "Brownian": "brownian",
    "Clock": "time_step",
    "Constant": "constant",
    "Convergence": "convergence",
    "Custom": "custom",
    "DotProduct": "dot_product",
    "ErrorVariance": "error_variance",
    "Escapement": "escapement",
    "Examples": "training_set",
    "Exponential": "exponential",
    "ExponentialBasis": "exponential_basis",
    "Extended": "kernel_plus_mean",
    "Fishery": "fishery",
    "FisheryFit": "fishery_fit",
    "Form": "resolved_model",
    "GPEDM": "gpedm",
    "GPEDMFit": "gpedm_fit",
    "GPRegression": "gp_regression",
    "GPRule": "gp_one_step",
    "Gompertz": "gompertz",
    "GroupCorrelation": "group_correlation",
    "Groups": "groups",
    "Habits": "individual_volatility",
    "HalfNormal": "half_normal",
    "Hierarchy": "grouped_kernel",
    "Inputs": "inputs",
    "IntegratedOU": "integrated_ou",
    "InverseGamma": "inverse_gamma",
    "Lag": "lag",
    "Layout": "panel_index",
    "Line": "line",
    "Linear": "linear",
    "LocalElasticNet": "local_elastic_net",
    "LocalLeastSquares": "local_least_squares",
    "LogNormal": "log_normal",
    "Logistic": "logistic",
    "MDRFit": "mdr_fit",
    "MDRSMap": "mdr_smap",
    "Matern12": "matern12",
    "Matern32": "matern32",
    "Matern52": "matern52",
    "Multiview": "multiview",
    "NeighbourFit": "neighbour_fit",
    "NeighbourLibrary": "neighbour_library",
    "NeighbourRule": "neighbour_one_step",
    "Normal": "normal",
    "Periodic": "periodic",
    "Posterior": "posterior",
    "Process": "gp_prior",
    "Product": "product",
    "Projection": "simplex_method",
    "RBF": "rbf",
    "RegressionFit": "regression_fit",
    "RegularisedSMap": "regularised_smap",
    "Relevance": "ard",
    "Response": "response",
    "SMap": "smap",
    "Sampling": "sampling",
    "Scaling": "scaling",
    "Simplex": "simplex",
    "States": "states",
    "Sum": "sum",
    "Surface": "gp_posterior",
    "Table": "table",
    "Tangent": "linearised_mean_kernel",
    "TimeAxis": "time_axis",
    "TrajectoryFit": "trajectory_fit",
    "TrajectoryGP": "trajectory_gp",
    "Transform": "transform",
    "TwoCompartment": "two_compartment",
    "Variation": "random_effects_kernel",
    "Views": "views",
}
_FORMAT_1_FIELDS = {
    "error_variance": {"reach": "typical_distance"},
    "escapement": {"latitude": "plausible_ratio"},
    "fishery_fit": {"rules": "step_models"},
    "gp_one_step": {
        "surface": "gp",
        "inputs": "features",
        "line": "linear_prior",
        "new_groups": "new_group_refusal",
    },
    "gp_posterior": {
        "process": "prior",
        "doubt": "inflated_mode",
        "anchor_x": "inducing_x",
        "anchor_group": "inducing_group",
    },
    "gpedm_fit": {"rules": "step_models"},
    "inputs": {"nonlinear": "gp_lags", "fed_back": "response_lags"},
    "line": {"pivots": "centres"},
    "mdr_fit": {"rules": "step_models"},
    "neighbour_fit": {"rules": "step_models"},
    "neighbour_library": {"examples": "training_set", "spread": "scale"},
    "panel_index": {"clock": "time_step"},
    "regression_fit": {"surface": "gp", "spread": "scale"},
    "resolved_model": {"habits": "volatility"},
    "scaling": {"spreads": "scales"},
    "trajectory_fit": {"form": "resolved"},
}


def upgrade(tree: Any, saved_format: int) -> Any:
    """A decoded tree of `saved_format`, in the current format."""
    for number in range(saved_format, FORMAT):
        tree = map_records(_STEPS[number], tree)
    return tree


def _from_format_1(record: SavedRecord) -> SavedRecord:
    tag = _FORMAT_1_TAGS[record.tag]
    renamed = _FORMAT_1_FIELDS.get(tag, {})
    fields = {renamed.get(name, name): value for name, value in record.fields.items()}
    record = SavedRecord(tag, fields)
    return _FORMAT_1_RESHAPES[tag](record) if tag in _FORMAT_1_RESHAPES else record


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


def _with_fields(**fields: object) -> Step:
    """For new fields whose defaults would change what an old fit gives."""
    return lambda record: SavedRecord(record.tag, record.fields | fields)


_FORMAT_1_RESHAPES: dict[str, Step] = {
    "trajectory_fit": _with_design,
    "resolved_model": _with_repeats,
    "gpedm_fit": _with_training_data,
    "fishery_fit": _with_training_data,
    "neighbour_fit": _with_training_data,
    "mdr_fit": _with_training_data,
    "gpedm": _with_fields(observation_noise=0),
    "fishery": _with_fields(observation_noise=0),
    "gp_one_step": _with_fields(raw_predictions=True),
    "neighbour_library": _with_fields(invariant_ties=False),
    "neighbour_one_step": _with_fields(damped=False),
}
_STEPS: dict[int, Step] = {1: _from_format_1}
