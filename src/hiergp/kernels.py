"""Kernels. They add and multiply, and each parameter takes a prior, a fixed number or None."""

from hiergp.gp.kernels.base import Kernel
from hiergp.gp.kernels.basic import Constant, ExponentialBasis, Linear, Periodic
from hiergp.gp.kernels.custom import CustomKernel
from hiergp.gp.kernels.nonstationary import Brownian, IntegratedOU
from hiergp.gp.kernels.stationary import RBF, Matern12, Matern32, Matern52

__all__ = [
    "RBF", "Brownian", "Constant", "CustomKernel", "ExponentialBasis", "IntegratedOU", "Kernel",
    "Linear", "Matern12", "Matern32", "Matern52", "Periodic",
]  # fmt: skip
