"""The likelihood of one observation, given a normal belief about what it measures."""

import math

from hiergp._utils.arrays import normal_nodes
from hiergp._utils.jit import compiled

_NODES, _WEIGHTS = normal_nodes(20)


@compiled
def log_predictive_density(
    value: float, variance_or_offset: float, count_scale: float, mean: float, variance: float
) -> tuple[float, float, float, float, float]:
    """log ∫ p(value | u) N(u; mean, variance) du, and its first four derivatives in `mean`.

    If `count_scale` is 0, `value` is normal about u, with the known variance `variance_or_offset`.
    Otherwise it is a Poisson count whose log rate is `variance_or_offset` + `count_scale` u.
    """
    if count_scale == 0:
        total, error = variance + variance_or_offset, value - mean
        log_density = -0.5 * (math.log(2 * math.pi * total) + error * error / total)
        return log_density, error / total, -1 / total, 0.0, 0.0
    s = count_scale
    l0, l1, l2, l3, l4 = _poisson_lognormal(value, variance_or_offset + s * mean, s * s * variance)
    return l0, s * l1, s**2 * l2, s**3 * l3, s**4 * l4


@compiled
def _poisson_lognormal(
    count: float, mean: float, variance: float
) -> tuple[float, float, float, float, float]:
    """By Gauss-Hermite quadrature round the mode; the derivatives follow from the cumulants."""
    # Newton's method falls monotonically to the mode from any point above it.
    mode = max(min(mean, math.log(count + 1 + abs(mean) / variance)), math.log(count + 1e-300))
    for _ in range(50):
        rate = math.exp(mode)
        step = (count - rate - (mode - mean) / variance) / (rate + 1 / variance)
        mode += step
        if abs(step) < 1e-9:
            break
    rate = math.exp(mode)
    sd = 1 / math.sqrt(rate + 1 / variance)
    m0 = m1 = m2 = m3 = m4 = 0.0
    for i in range(len(_NODES)):
        gap = sd * _NODES[i]
        mass = _WEIGHTS[i] * math.exp(-rate * (math.expm1(gap) - gap - gap * gap / 2))
        m0 += mass
        m1 += mass * gap
        m2 += mass * gap**2
        m3 += mass * gap**3
        m4 += mass * gap**4
    m1, m2, m3, m4 = m1 / m0, m2 / m0, m3 / m0, m4 / m0
    k2 = m2 - m1**2
    k3 = m3 - 3 * m1 * m2 + 2 * m1**3
    k4 = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4 - 3 * k2**2
    peak = count * mode - rate - math.lgamma(count + 1) - (mode - mean) ** 2 / (2 * variance)
    return (
        peak + math.log(m0 * sd / math.sqrt(variance)),
        (mode + m1 - mean) / variance,
        min(k2 / variance - 1, -1e-12) / variance,
        k3 / variance**3,
        k4 / variance**4,
    )
