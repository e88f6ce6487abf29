"""Parametric means of a trajectory. Each parameter takes a prior, a fixed number or None."""

from hiergp.gp.means import Custom, Exponential, Gompertz, Logistic, Mean, TwoCompartment

__all__ = ["Custom", "Exponential", "Gompertz", "Logistic", "Mean", "TwoCompartment"]
