"""Example systems. Each returns a frame to fit; its `.with_truth(...)` also returns the truth."""

from hiergp.simulate.base import Simulation
from hiergp.simulate.cohorts import tumours
from hiergp.simulate.curves import trend
from hiergp.simulate.fisheries import ricker_harvest
from hiergp.simulate.food_chain import hastings_powell
from hiergp.simulate.maps import henon, logistic, ricker, theta_logistic
from hiergp.simulate.networks import ricker_network

__all__ = [
    "Simulation", "hastings_powell", "henon", "logistic", "ricker", "ricker_harvest",
    "ricker_network", "theta_logistic", "trend", "tumours",
]  # fmt: skip
