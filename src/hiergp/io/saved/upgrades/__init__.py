"""The steps that bring a saved fit from each released format to the next.

This is the only place for names that the source no longer uses.
"""

from collections.abc import Callable
from typing import Any

from hiergp.io.saved.records import SavedRecord, map_records
from hiergp.io.saved.upgrades import edm, fishery, gp, smap, trajectories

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
_PARTS = (gp, trajectories, edm, smap, fishery)
_FORMAT_1_FIELDS = {tag: names for part in _PARTS for tag, names in part.RENAMED_FIELDS.items()}
_FORMAT_1_RESHAPES = {tag: step for part in _PARTS for tag, step in part.RESHAPES.items()}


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


_STEPS: dict[int, Callable[[SavedRecord], SavedRecord]] = {1: _from_format_1}
