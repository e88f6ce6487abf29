"""Hierarchical Gaussian processes for related time series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from hiergp import kernels, means, parallel, priors, simulate
    from hiergp.comparison import compare
    from hiergp.edm.ccm.model import ccm
    from hiergp.edm.ccm.plotting import ccm_plot
    from hiergp.edm.ccm.report import ccm_report
    from hiergp.edm.ccm.results import ccm_summary
    from hiergp.edm.fishery.model import Fishery
    from hiergp.edm.gpedm.model import GPEDM
    from hiergp.edm.lags import lags
    from hiergp.edm.mdr.model import MDRSMap
    from hiergp.edm.smap.regularised import RegularisedSMap
    from hiergp.edm.smap.simplex import Simplex
    from hiergp.edm.smap.smap import SMap
    from hiergp.edm.tau import suggest_tau
    from hiergp.errors import DataError, FitWarning, SettingError
    from hiergp.io.tables.reading import read_table
    from hiergp.loading import load
    from hiergp.regression.kernel_tools import (
        covariance,
        plot_covariance,
        plot_prior_draws,
        prior_draws,
    )
    from hiergp.regression.model import GPRegression
    from hiergp.scoring import score
    from hiergp.trajectories.model import TrajectoryGP

# Names load on first use, so that `hiergp --help` needs no numerical library.
_MODULES = ("kernels", "means", "parallel", "priors", "simulate")
_NAMES_BY_MODULE = {
    "comparison": ("compare",),
    "edm.ccm.model": ("ccm",),
    "edm.ccm.plotting": ("ccm_plot",),
    "edm.ccm.report": ("ccm_report",),
    "edm.ccm.results": ("ccm_summary",),
    "edm.fishery.model": ("Fishery",),
    "edm.gpedm.model": ("GPEDM",),
    "edm.lags": ("lags",),
    "edm.mdr.model": ("MDRSMap",),
    "edm.smap.regularised": ("RegularisedSMap",),
    "edm.smap.simplex": ("Simplex",),
    "edm.smap.smap": ("SMap",),
    "edm.tau": ("suggest_tau",),
    "errors": ("DataError", "FitWarning", "SettingError"),
    "io.tables.reading": ("read_table",),
    "loading": ("load",),
    "regression.kernel_tools": ("covariance", "plot_covariance", "plot_prior_draws", "prior_draws"),
    "regression.model": ("GPRegression",),
    "scoring": ("score",),
    "trajectories.model": ("TrajectoryGP",),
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
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"hiergp.{module}"), name)
    raise AttributeError(f"module 'hiergp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
