"""Communities of Ricker populations with sparse interactions."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.errors import SettingError, require_count
from hiergp.simulate.base import (
    BURN_IN,
    Outcome,
    Simulator,
    Truth,
    generator,
    jacobian_table,
    measured,
    series,
)

_ATTEMPTS = 500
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
) -> Outcome:
    """Columns time, x1, x2, ...: x_i <- x_i exp(Σ_j B_ij (x_j / K_j - 1) + e - noise² / 2).

    Each species is driven by itself and `links` others: by default 2, or 4 from 10 species up.
    Truth: `states`, `jacobian`, and `interactions` (target, source, value = B, capacity = K).
    """
    sizes = {"species": species, "steps": steps}
    rng = generator(seed, sizes, noise=noise, observation_noise=observation_noise)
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
        slopes = growth * (np.eye(species) + states[:-1, :, None] * effects / capacity)
        pairs = pd.MultiIndex.from_product([names, names], names=["target", "source"])
        interactions = {"value": effects.ravel(), "capacity": np.tile(capacity, species)}
        return {
            "states": series(states, names),
            "jacobian": jacobian_table(slopes, names),
            "interactions": pd.DataFrame(interactions, pairs).reset_index(),
        }

    return series(measured(states, observation_noise, rng), names), truth


def _bounded_network(
    species: int, steps: int, links: int, noise: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """B and x / K. A species that leaves (0.001, 8) has its interactions drawn again."""
    effects = np.array([_effects_on(target, species, links, rng) for target in range(species)])
    for _ in range(_ATTEMPTS):
        relative = rng.normal(-(noise**2) / 2, noise, (BURN_IN + steps, species))
        state = rng.uniform(0.8, 1.2, species)
        for step, shock in enumerate(relative):
            relative[step] = state = state * np.exp(effects @ (state - 1) + shock)
            if step < _CHECKED_STEPS and (lost := (state < 0.001) | (state > 8)).any():
                target = int(lost.argmax())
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
