"""How a stock grows from its escapement s, and the catch that it can sustain.

    log(next stock / s) = r (1 - u^shape) exp(h(u)) + r Σ_k c_k (u_k - u) + drivers + noise

where u = s / K, and u_k is the same k steps earlier. With shape 1 and h = 0 this is Ricker's curve.
h is a GP in u / (1 + u) that is zero at u = 0. So whatever h and c are, r is the growth rate of a
rare stock, K is the unfished equilibrium, and no stock returns from zero.
"""

import math

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.jit import compiled

CATCHABILITY, GROWTH_RATE, CAPACITY, SHAPE = range(4)
PROCESS_NOISE, OBSERVATION_NOISE, OUTLIER_SHARE = range(4, 7)
CATCH_ELASTICITY, EFFORT_DRIFT, CATCH_NOISE, WEIGHTS = range(7, 11)
"""Places in a parameter vector. The weights of the cosines in h come from WEIGHTS on."""
OUTLIER_SD = 4.0
"""In a share of the steps, and apart from the other, each noise is so many times larger."""
COSINES = 4  # a fifth would have under 1% of the GP's variance
EFFECTS = WEIGHTS + COSINES
"""From here on: c for each earlier escapement, and then the effect of each driver."""
LOG_EXTINCT = -40.0
"""The log escapement that stands for none, in units of the typical index."""

_MAX_LOG_DENSITY = 8.0  # of u; it keeps powers of it finite


@compiled
def growth(theta: FloatArray, log_density: float) -> tuple[float, float]:
    """The log growth of a steady stock at log u, and its derivative in log u."""
    log_density = min(log_density, _MAX_LOG_DENSITY)
    u, crowding = math.exp(log_density), math.exp(theta[SHAPE] * log_density)
    position = u / (1 + u)
    first = math.cos(math.pi * position)
    # cos(jx) and sin(jx) / sin(x) obey Chebyshev's recurrence.
    cosine, earlier_cosine, sine, earlier_sine = first, 1.0, 1.0, 0.0
    h = h_slope = 0.0
    for j in range(COSINES):
        h += theta[WEIGHTS + j] * (cosine - 1)
        h_slope -= theta[WEIGHTS + j] * (j + 1) * sine
        cosine, earlier_cosine = 2 * first * cosine - earlier_cosine, cosine
        sine, earlier_sine = 2 * first * sine - earlier_sine, sine
    h_slope *= math.pi * math.sqrt(1 - first * first) * position * (1 - position)
    rate = theta[GROWTH_RATE] * math.exp(h)
    return rate * (1 - crowding), rate * ((1 - crowding) * h_slope - theta[SHAPE] * crowding)


@compiled
def transition(
    theta: FloatArray, log_capacity: float, log_escapements: FloatArray, slopes: FloatArray
) -> float:
    """The next log stock without drivers or noise. Fills in its slope in each log escapement."""
    latest = log_escapements[0] - log_capacity
    value, slope = growth(theta, latest)
    for k in range(1, len(log_escapements)):
        effect = theta[GROWTH_RATE] * theta[EFFECTS + k - 1]
        own = effect * math.exp(min(latest, _MAX_LOG_DENSITY))
        slopes[k] = effect * math.exp(min(log_escapements[k] - log_capacity, _MAX_LOG_DENSITY))
        value, slope = value + slopes[k] - own, slope - own
    slopes[0] = 1 + slope
    return log_escapements[0] + value


@compiled
def transitions(theta: FloatArray, log_escapements: FloatArray) -> tuple[FloatArray, FloatArray]:
    """`transition` for each draw and row of `log_escapements`, which is (draws, rows, lags)."""
    values, slopes = np.empty(log_escapements.shape[:2]), np.empty(log_escapements.shape)
    for draw in range(len(theta)):
        own, log_capacity = theta[draw], math.log(theta[draw, CAPACITY])
        for row in range(log_escapements.shape[1]):
            values[draw, row] = transition(
                own, log_capacity, log_escapements[draw, row], slopes[draw, row]
            )
    return values, slopes


@compiled
def equilibria(theta: FloatArray, forcing: FloatArray, rates: FloatArray) -> FloatArray:
    """The largest stock that replaces itself at each of the rising harvest `rates`, or else 0.

    `forcing` is what the drivers add to the log growth. The result is (draws, rates).
    """
    grid: FloatArray = np.concatenate((np.linspace(2.0, -3.0, 200), np.linspace(-3.1, -8.0, 50)))
    needed, stocks = -np.log1p(-rates), np.zeros((len(theta), len(rates)))
    for draw in range(len(theta)):
        done, before = 0, -np.inf
        for i in range(len(grid)):
            here = growth(theta[draw], grid[i])[0] + forcing[draw]
            while done < len(rates) and needed[done] <= here:
                back = (here - needed[done]) / (here - before)
                log_density = grid[i] + back * (grid[max(i - 1, 0)] - grid[i])
                stocks[draw, done] = theta[draw, CAPACITY] * math.exp(log_density + needed[done])
                done += 1
            before = here
    return stocks
