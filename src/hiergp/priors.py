"""Priors. A plain number in the place of one fixes the parameter."""

from hiergp.gp.priors import Beta, HalfNormal, InverseGamma, LogNormal, Normal, Prior

__all__ = ["Beta", "HalfNormal", "InverseGamma", "LogNormal", "Normal", "Prior"]
