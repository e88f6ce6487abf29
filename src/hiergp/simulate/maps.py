"""Maps of one or two variables.

`noise` enters the dynamics; `observation_noise` is added afterwards. The truth is `states`, and
`jacobian`: the slope of the expected next state, at the target's time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.errors import SettingError, require_between
from hiergp.simulate.base import (
    BURN_IN,
    Outcome,
    Simulator,
    Truth,
    generator,
    jacobian_table,
    measured,
    series,
    stacked,
)


@Simulator
def theta_logistic(
    steps: int = 50,
    *,
    theta: float | Sequence[float] = (3.5, 2.5),
    r: float = 1.2,
    noise: float = 0.05,
    observation_noise: float = 0.0,
    seed: int | None = 0,
) -> Outcome:
    """Columns population (P1, P2, ..., one for each theta), time and abundance.

    x <- x exp(r (1 - x^theta) + e). Truth: `states` and `jacobian`.
    """
    thetas = {f"P{number}": value for number, value in enumerate(np.ravel(theta).tolist(), 1)}
    sizes = {"steps": steps, "the number of thetas": len(thetas)}
    rng = generator(seed, sizes, noise=noise, observation_noise=observation_noise)
    runs = {
        name: _population(steps, r, value, noise, observation_noise, rng)
        for name, value in thetas.items()
    }

    def truth() -> Truth:
        each = {name: run[1]() for name, run in runs.items()}
        return {
            table: stacked({name: tables[table] for name, tables in each.items()}, "population")
            for table in ("states", "jacobian")
        }

    return stacked({name: run[0] for name, run in runs.items()}, "population"), truth


@Simulator
def ricker(
    steps: int = 100,
    *,
    r: float = 3.0,
    noise: float = 0.1,
    observation_noise: float = 0.0,
    seed: int | None = 0,
) -> Outcome:
    """Columns time and abundance: x <- x exp(r (1 - x) + e). Truth: `states` and `jacobian`."""
    rng = generator(seed, {"steps": steps}, noise=noise, observation_noise=observation_noise)
    return _population(steps, r, 1.0, noise, observation_noise, rng)


@Simulator
def logistic(
    steps: int = 100, *, r: float = 3.8, observation_noise: float = 0.0, seed: int | None = 0
) -> Outcome:
    """Columns time and x: x <- r x (1 - x). Truth: `states` and `jacobian`."""
    rng = generator(seed, {"steps": steps}, observation_noise=observation_noise)
    x = _orbit(lambda x, _: r * x * (1 - x), rng.uniform(0.2, 0.8), np.zeros(BURN_IN + steps))
    slopes = r * (1 - 2 * x[:-1, :, None])
    return _outcome(rng.normal(x, observation_noise), x, slopes, ["x"])


@Simulator
def henon(
    steps: int = 100,
    *,
    a: float = 1.4,
    b: float = 0.3,
    observation_noise: float = 0.0,
    seed: int | None = 0,
) -> Outcome:
    """Columns time, x and y: x, y <- 1 - a x² + y, b x. Truth: `states` and `jacobian`."""
    rng = generator(seed, {"steps": steps}, observation_noise=observation_noise)
    start = rng.uniform(-0.1, 0.1, 2)
    states = _orbit(
        lambda s, _: (1 - a * s[0] ** 2 + s[1], b * s[0]), start, np.zeros(BURN_IN + steps)
    )
    slopes = np.tile([[0.0, 1.0], [b, 0.0]], (steps - 1, 1, 1))
    slopes[:, 0, 0] = -2 * a * states[:-1, 0]
    return _outcome(rng.normal(states, observation_noise), states, slopes, ["x", "y"])


def _population(
    steps: int, r: float, theta: float, noise: float, error: float, rng: np.random.Generator
) -> Outcome:
    require_between("theta", theta)
    shocks = noise * rng.standard_normal(BURN_IN + steps)
    x = _orbit(lambda x, e: x * np.exp(r * (1 - x**theta) + e), rng.uniform(0.5, 1), shocks)
    crowding = x[:-1, :, None] ** theta
    slopes = np.exp(r * (1 - crowding) + noise**2 / 2) * (1 - r * theta * crowding)
    return _outcome(measured(x, error, rng), x, slopes, ["abundance"])


def _orbit(step: Callable[[Any, float], Any], start: Any, shocks: FloatArray) -> FloatArray:
    """(steps, variables), without the burn-in."""
    state, visited = np.float64(start), []
    with np.errstate(all="ignore"):
        for shock in shocks:
            state = step(state, shock)
            visited.append(state)
    states = np.reshape(visited, (len(shocks), -1))[BURN_IN:]
    if not np.isfinite(states).all():
        raise SettingError("With these parameters the map runs off to infinity. Lower them.")
    return states


def _outcome(
    readings: FloatArray, states: FloatArray, slopes: FloatArray, names: list[str]
) -> Outcome:
    return series(readings, names), lambda: {
        "states": series(states, names),
        "jacobian": jacobian_table(slopes, names),
    }
