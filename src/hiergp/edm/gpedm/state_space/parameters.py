"""The layout of one response's parameter vector."""

import math

from hiergp._utils.jit import compiled

LOG_NOISE, SPLIT, LEVEL, WEIGHTS = range(4)
"""Places in a parameter vector: the log sd of the two noises together, the *split*, which is the
logit of the share of that variance that is observation error, the group's level, and then the
weights of the basis functions."""
LEAST_VARIANCE = 1e-7  # of the process noise; it keeps the filter of a noise-free series finite


@compiled
def noise_variances(log_noise: float, split: float) -> tuple[float, float]:
    """The variances of the process noise and of the observation error."""
    total = math.exp(2 * log_noise)
    return total / (1 + math.exp(split)) + LEAST_VARIANCE, total / (1 + math.exp(-split))
