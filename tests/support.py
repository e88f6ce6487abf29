"""Helpers that many tests share."""

import os
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(name):
    """A file of outside data. Without the folder a test skips, or fails under CI."""
    if not SHARED.is_dir():
        outcome = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        outcome("the reference data in ../shared are absent")
    return SHARED / name


def finite_differences(function, point, step=1e-6):
    """Central differences, with the inputs along the first axis of the result."""
    point = np.asarray(point, dtype=float)
    moves = step * np.eye(len(point))
    return np.array([(function(point + h) - function(point - h)) / (2 * step) for h in moves])
