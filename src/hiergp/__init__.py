"""Hierarchical Gaussian processes for related time series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from hiergp import kernels, means, parallel, priors, simulate
    from hiergp.comparison import compare
    from hiergp.data.reading import read_table
    from hiergp.dynamics import GPEDM, Fishery
    from hiergp.embedding import lags, suggest_tau
    from hiergp.errors import DataError, FitWarning, SettingError
    from hiergp.loading import load
    from hiergp.regression import (
        GPRegression,
        covariance,
        plot_covariance,
        plot_prior_draws,
        prior_draws,
    )
    from hiergp.scoring import score
    from hiergp.smap import (
        MDRSMap,
        RegularisedSMap,
        Simplex,
        SMap,
        ccm,
        ccm_plot,
        ccm_report,
        ccm_summary,
    )
    from hiergp.trajectories import TrajectoryGP

# Names load on first use, so that `hiergp --help` needs no numerical library.
_MODULES = ("kernels", "means", "parallel", "priors", "simulate")
_HOMES = {
    "comparison": ("compare",),
    "data.reading": ("read_table",),
    "dynamics": ("GPEDM", "Fishery"),
    "embedding": ("lags", "suggest_tau"),
    "errors": ("DataError", "FitWarning", "SettingError"),
    "loading": ("load",),
    "regression": (
        "GPRegression",
        "covariance",
        "plot_covariance",
        "plot_prior_draws",
        "prior_draws",
    ),
    "scoring": ("score",),
    "smap": (
        "MDRSMap",
        "RegularisedSMap",
        "Simplex",
        "SMap",
        "ccm",
        "ccm_plot",
        "ccm_report",
        "ccm_summary",
    ),
    "trajectories": ("TrajectoryGP",),
}

__all__ = [
    "GPEDM", "DataError", "Fishery", "FitWarning", "GPRegression", "MDRSMap", "RegularisedSMap",
    "SMap", "SettingError", "Simplex", "TrajectoryGP", "ccm", "ccm_plot", "ccm_report",
    "ccm_summary", "compare", "covariance", "kernels", "lags", "load", "means", "parallel",
    "plot_covariance", "plot_prior_draws", "prior_draws", "priors", "read_table", "score",
    "simulate", "suggest_tau",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"hiergp.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"hiergp.{home}"), name)
    raise AttributeError(f"module 'hiergp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
