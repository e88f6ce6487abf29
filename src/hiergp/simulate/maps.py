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
    LazySimulation,
    Simulator,
    Truth,
    checked_rng,
    jacobian_table,
    series_table,
    stacked,
    with_observation_noise,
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
) -> LazySimulation:
    """Simulate populations that follow x <- x exp(r (1 - x^theta) + e).

    Parameters
    ----------
    steps : int, default 50
        The number of time steps.
    theta : float or sequence of float, default (3.5, 2.5)
        The shape of density dependence. There is a population for each value.
    r : float, default 1.2
        The intrinsic growth rate.
    noise : float, default 0.05
        The standard deviation of the process noise e.
    observation_noise : float, default 0
        The standard deviation of log-normal measurement error, which does not feed back.
    seed : int or None, default 0
        Equal seeds give equal data. None gives new data each time.

    Returns
    -------
    pandas.DataFrame
        Columns `population` (P1, P2, ...), `time` and `abundance`.
        ``theta_logistic.with_truth(...)`` also returns `states` and `jacobian`.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.theta_logistic(30, theta=[2, 3])
    >>> list(table.columns), len(table)
    (['population', 'time', 'abundance'], 60)
    """
    thetas = {f"P{number}": value for number, value in enumerate(np.ravel(theta).tolist(), 1)}
    sizes = {"steps": steps, "the number of thetas": len(thetas)}
    rng = checked_rng(seed, sizes, noise=noise, observation_noise=observation_noise)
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
) -> LazySimulation:
    """Simulate the Ricker map, x <- x exp(r (1 - x) + e).

    Parameters
    ----------
    steps : int, default 100
        The number of time steps.
    r : float, default 3
        The intrinsic growth rate.
    noise : float, default 0.1
        The standard deviation of the process noise e.
    observation_noise : float, default 0
        The standard deviation of log-normal measurement error, which does not feed back.
    seed : int or None, default 0
        Equal seeds give equal data. None gives new data each time.

    Returns
    -------
    pandas.DataFrame
        Columns `time` and `abundance`. ``ricker.with_truth(...)`` also returns `states` and
        `jacobian`.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.ricker(30)
    >>> list(table.columns), len(table)
    (['time', 'abundance'], 30)
    """
    rng = checked_rng(seed, {"steps": steps}, noise=noise, observation_noise=observation_noise)
    return _population(steps, r, 1.0, noise, observation_noise, rng)


@Simulator
def logistic(
    steps: int = 100, *, r: float = 3.8, observation_noise: float = 0.0, seed: int | None = 0
) -> LazySimulation:
    """Simulate the logistic map, x <- r x (1 - x).

    Parameters
    ----------
    steps : int, default 100
        The number of time steps.
    r : float, default 3.8
        The intrinsic growth rate.
    observation_noise : float, default 0
        The standard deviation of Gaussian measurement error, which does not feed back.
    seed : int or None, default 0
        Equal seeds give equal data. None gives new data each time.

    Returns
    -------
    pandas.DataFrame
        Columns `time` and `x`. ``logistic.with_truth(...)`` also returns `states` and
        `jacobian`.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.logistic(30)
    >>> list(table.columns), len(table)
    (['time', 'x'], 30)
    """
    rng = checked_rng(seed, {"steps": steps}, observation_noise=observation_noise)
    x = _orbit(lambda x, _: r * x * (1 - x), rng.uniform(0.2, 0.8), np.zeros(BURN_IN + steps))
    jacobians = r * (1 - 2 * x[:-1, :, None])
    return _lazy_simulation(rng.normal(x, observation_noise), x, jacobians, ["x"])


@Simulator
def henon(
    steps: int = 100,
    *,
    a: float = 1.4,
    b: float = 0.3,
    observation_noise: float = 0.0,
    seed: int | None = 0,
) -> LazySimulation:
    """Simulate the Hénon map, x, y <- 1 - a x² + y, b x.

    Parameters
    ----------
    steps : int, default 100
        The number of time steps.
    a : float, default 1.4
        The strength of the nonlinearity.
    b : float, default 0.3
        The contraction of areas in each step.
    observation_noise : float, default 0
        The standard deviation of Gaussian measurement error, which does not feed back.
    seed : int or None, default 0
        Equal seeds give equal data. None gives new data each time.

    Returns
    -------
    pandas.DataFrame
        Columns `time`, `x` and `y`. ``henon.with_truth(...)`` also returns `states` and
        `jacobian`.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.henon(30)
    >>> list(table.columns), len(table)
    (['time', 'x', 'y'], 30)
    """
    rng = checked_rng(seed, {"steps": steps}, observation_noise=observation_noise)
    start = rng.uniform(-0.1, 0.1, 2)
    states = _orbit(
        lambda s, _: (1 - a * s[0] ** 2 + s[1], b * s[0]), start, np.zeros(BURN_IN + steps)
    )
    jacobians = np.tile([[0.0, 1.0], [b, 0.0]], (steps - 1, 1, 1))
    jacobians[:, 0, 0] = -2 * a * states[:-1, 0]
    return _lazy_simulation(rng.normal(states, observation_noise), states, jacobians, ["x", "y"])


def _population(
    steps: int,
    r: float,
    theta: float,
    noise: float,
    observation_noise: float,
    rng: np.random.Generator,
) -> LazySimulation:
    require_between("theta", theta)
    process_noise = noise * rng.standard_normal(BURN_IN + steps)
    x = _orbit(lambda x, e: x * np.exp(r * (1 - x**theta) + e), rng.uniform(0.5, 1), process_noise)
    density_dependence = x[:-1, :, None] ** theta
    jacobians = np.exp(r * (1 - density_dependence) + noise**2 / 2) * (
        1 - r * theta * density_dependence
    )
    return _lazy_simulation(
        with_observation_noise(x, observation_noise, rng), x, jacobians, ["abundance"]
    )


def _orbit(step: Callable[[Any, float], Any], start: Any, process_noise: FloatArray) -> FloatArray:
    """(steps, variables), without the burn-in."""
    state, visited = np.float64(start), []
    with np.errstate(all="ignore"):
        for error in process_noise:
            state = step(state, error)
            visited.append(state)
    states = np.reshape(visited, (len(process_noise), -1))[BURN_IN:]
    if not np.isfinite(states).all():
        raise SettingError("With these parameters the map runs off to infinity. Lower them.")
    return states


def _lazy_simulation(
    readings: FloatArray, states: FloatArray, jacobians: FloatArray, names: list[str]
) -> LazySimulation:
    return series_table(readings, names), lambda: {
        "states": series_table(states, names),
        "jacobian": jacobian_table(jacobians, names),
    }
