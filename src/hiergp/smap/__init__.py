"""The S-map family: methods that work from the nearest past states."""

from hiergp.smap.causality.display import ccm_plot, ccm_report, ccm_summary
from hiergp.smap.causality.mapping import ccm
from hiergp.smap.least_squares import SMap
from hiergp.smap.mdr.model import MDRSMap
from hiergp.smap.regularised import RegularisedSMap
from hiergp.smap.simplex import Simplex

__all__ = [
    "MDRSMap", "RegularisedSMap", "SMap", "Simplex", "ccm", "ccm_plot", "ccm_report", "ccm_summary",
]  # fmt: skip
