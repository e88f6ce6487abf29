"""GP-EDM, and its form for harvested stocks."""

from hiergp.dynamics.fishery import Fishery
from hiergp.dynamics.model import GPEDM

__all__ = ["GPEDM", "Fishery"]
