"""Communities of Ricker populations with sparse interactions."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.errors import SettingError, require_count
from hiergp.simulate.base import (
    BURN_IN,
    LazySimulation,
    Simulator,
    Truth,
    checked_rng,
    jacobian_table,
    series_table,
    with_observation_noise,
)

_ATTEMPTS = 500  # only stops a search that cannot succeed
_CHECKED_STEPS = 1000  # any noisy network leaves the bounds in the end


@Simulator
def ricker_network(
    species: int = 5,
    steps: int = 200,
    *,
    links: int | None = None,
    noise: float = 0.1,
    observation_noise: float = 0.0,
    seed: int | None = 0,
) -> LazySimulation:
    """Simulate a community with sparse interactions.

    x_i <- x_i exp(Σ_j B_ij (x_j / K_j - 1) + e - noise² / 2), with B and K drawn at random.

    Parameters
    ----------
    species : int, default 5
        The number of species.
    steps : int, default 200
        The number of time steps.
    links : int, optional
        How many other species drive each one: by default 2, or 4 from 10 species up.
    noise : float, default 0.1
        The standard deviation of the process noise e.
    observation_noise : float, default 0
        The standard deviation of log-normal measurement error, which does not feed back.
    seed : int or None, default 0
        Equal seeds give equal data. None gives new data each time.

    Returns
    -------
    pandas.DataFrame
        Columns `time`, `x1`, `x2`, ... ``ricker_network.with_truth(...)`` also returns
        `states`, `jacobian` and `interactions` (target, source, value = B, capacity = K).

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.ricker_network(3, 30)
    >>> list(table.columns), len(table)
    (['time', 'x1', 'x2', 'x3'], 30)
    """
    sizes = {"species": species, "steps": steps}
    rng = checked_rng(seed, sizes, noise=noise, observation_noise=observation_noise)
    require_memory(24.0 * species**2, "This network", "Lower species.")
    links = min(species - 1, 2 if species < 10 else 4) if links is None else links
    require_count("links", links, least=0)
    if links >= species:
        raise SettingError(f"links must be below the number of species, {species}.")
    effects, relative = _bounded_network(species, steps, links, noise, rng)
    capacity = rng.uniform(0.5, 2, species)
    states, names = relative * capacity, [f"x{number + 1}" for number in range(species)]

    def truth() -> Truth:
        require_memory(200.0 * steps * species**2, "The true Jacobian", "Lower species or steps.")
        growth = np.exp((relative[:-1] - 1) @ effects.T)[:, :, None]
        jacobians = growth * (np.eye(species) + states[:-1, :, None] * effects / capacity)
        pairs = pd.MultiIndex.from_product([names, names], names=["target", "source"])
        interactions = {"value": effects.ravel(), "capacity": np.tile(capacity, species)}
        return {
            "states": series_table(states, names),
            "jacobian": jacobian_table(jacobians, names),
            "interactions": pd.DataFrame(interactions, pairs).reset_index(),
        }

    return series_table(with_observation_noise(states, observation_noise, rng), names), truth


def _bounded_network(
    species: int, steps: int, links: int, noise: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """B and x / K. A species that leaves (0.001, 8) has its interactions drawn again."""
    effects = np.array([_effects_on(target, species, links, rng) for target in range(species)])
    for _ in range(_ATTEMPTS):
        relative = rng.normal(-(noise**2) / 2, noise, (BURN_IN + steps, species))
        state = rng.uniform(0.8, 1.2, species)
        for step, error in enumerate(relative):
            relative[step] = state = state * np.exp(effects @ (state - 1) + error)
            if step < _CHECKED_STEPS and (out_of_bounds := (state < 0.001) | (state > 8)).any():
                target = int(out_of_bounds.argmax())
                effects[target] = _effects_on(target, species, links, rng)
                break
        else:
            return effects, relative[BURN_IN:]
    raise SettingError("No such network stays within bounds. Lower links or noise.")


def _effects_on(target: int, species: int, links: int, rng: np.random.Generator) -> FloatArray:
    effects = np.zeros(species)
    sources = rng.choice(np.delete(np.arange(species), target), links, replace=False)
    effects[sources] = rng.uniform(0.1, 0.4, links) * np.where(rng.random(links) < 0.65, -1, 1)
    effects[target] = -rng.uniform(1.8, 2.8)
    return effects
