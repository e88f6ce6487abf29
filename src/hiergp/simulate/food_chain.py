"""The chaotic three-species food chain of Hastings and Powell (1991)."""

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.simulate.base import (
    LazySimulation,
    Simulator,
    Truth,
    checked_rng,
    jacobian_table,
    series_table,
    with_observation_noise,
)

_NAMES = ("X", "Y", "Z")
_START = (0.8, 0.1, 9.0)


@Simulator
def hastings_powell(
    steps: int = 500, *, observation_noise: float = 0.05, seed: int | None = 0
) -> LazySimulation:
    """Simulate a chaotic food chain of three species, at unit time steps.

    With u = 5xy / (1 + 3x) and v = 0.1yz / (1 + 2y): x' = x(1 - x) - u, y' = u - 0.4y - v and
    z' = v - 0.01z, from (0.8, 0.1, 9). Only the measurement error is random.

    Parameters
    ----------
    steps : int, default 500
        The number of time steps.
    observation_noise : float, default 0.05
        The standard deviation of log-normal measurement error, which does not feed back.
    seed : int or None, default 0
        Equal seeds give equal data. None gives new data each time.

    Returns
    -------
    pandas.DataFrame
        Columns `time`, `X` (resource), `Y` (consumer) and `Z` (predator).
        ``hastings_powell.with_truth(...)`` also returns `states` and `jacobian`.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.hastings_powell(30)
    >>> list(table.columns), len(table)
    (['time', 'X', 'Y', 'Z'], 30)
    """
    rng = checked_rng(seed, {"steps": steps}, observation_noise=observation_noise)
    states = np.tile(_START, (steps, 1))
    _advance(states[:-1], states[1:])  # each row is written before it is read

    def truth() -> Truth:
        return {
            "states": series_table(states, _NAMES),
            "jacobian": jacobian_table(_jacobians(states[:-1]), _NAMES),
        }

    return series_table(with_observation_noise(states, observation_noise, rng), _NAMES), truth


def _jacobians(states: FloatArray, step: float = 1e-6) -> FloatArray:
    """The Jacobian of the flow over one unit of time, by central differences."""
    moves = step * np.stack([np.eye(3), -np.eye(3)])
    moved = (states[:, None, None] + moves).reshape(-1, 3)
    _advance(moved, moved)
    up, down = moved.reshape(-1, 2, 3, 3).transpose(1, 0, 3, 2)
    return (up - down) / (2 * step)


def _advance(states: FloatArray, later: FloatArray) -> None:
    from hiergp.simulate.food_chain_solver import advance

    advance(states, later)
