"""Measurements over time in a cohort: a shared curve, and each individual's departure from it."""

from hiergp.trajectories.fit import TrajectoryFit
from hiergp.trajectories.model import TrajectoryGP

__all__ = ["TrajectoryFit", "TrajectoryGP"]
