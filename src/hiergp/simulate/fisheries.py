"""Harvested stocks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hiergp.errors import SettingError, require_between
from hiergp.simulate.base import (
    LazySimulation,
    Simulator,
    Truth,
    checked_rng,
    stacked,
    with_observation_noise,
)


@Simulator
def ricker_harvest(
    steps: int = 100,
    *,
    catchability: float | Sequence[float] = 0.01,
    r: float = 3.0,
    capacity: float = 1000.0,
    harvest: float | tuple[float, float] = (0.01, 0.9),
    noise: float = 0.1,
    observation_noise: float = 0.0,
    seed: int | None = 0,
) -> LazySimulation:
    """Simulate harvested stocks with biomass B and escapement S.

    S = B - catch, and B <- S exp(r - S / capacity + e).

    Parameters
    ----------
    steps : int, default 100
        The number of time steps.
    catchability : float or sequence of float, default 0.01
        The factor q in index = q B. There is a region for each value.
    r : float, default 3
        The intrinsic growth rate.
    capacity : float, default 1000
        The escapement at which growth has fallen by a factor of exp(1).
    harvest : float or pair of float, default (0.01, 0.9)
        The share of B that is caught. It moves evenly from the first value to the second.
    noise : float, default 0.1
        The standard deviation of the process noise e.
    observation_noise : float, default 0
        The standard deviation of log-normal measurement error, which does not feed back.
    seed : int or None, default 0
        Equal seeds give equal data. None gives new data each time.

    Returns
    -------
    pandas.DataFrame
        Columns `region` (R1, R2, ...), `time`, `index` and `catch`.
        ``ricker_harvest.with_truth(...)`` also returns `states`, with the biomass, and `msy`:
        for each region the largest steady `catch` without noise, and its `harvest_rate`,
        `biomass`, `index` and `catchability`.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.ricker_harvest(30)
    >>> list(table.columns), len(table)
    (['region', 'time', 'index', 'catch'], 30)
    """
    regions = {f"R{number}": q for number, q in enumerate(np.ravel(catchability).tolist(), 1)}
    sizes = {"steps": steps, "the number of catchabilities": len(regions)}
    rng = checked_rng(seed, sizes, noise=noise, observation_noise=observation_noise)
    for name, value in [("r", r), ("capacity", capacity), ("catchability", min(regions.values()))]:
        require_between(name, value)
    shares = np.ravel(harvest)
    if not 1 <= len(shares) <= 2 or not ((shares >= 0) & (shares < 1)).all():
        raise SettingError(f"harvest must be one or two shares, from 0 to below 1, not {harvest}.")
    rates = np.linspace(shares[0], shares[-1], steps)

    def stock(q: float) -> pd.DataFrame:
        biomass = np.full(steps, 1.5 * capacity)
        for step, error in enumerate(rng.normal(0, noise, steps - 1)):
            left = biomass[step] * (1 - rates[step])
            biomass[step + 1] = left * np.exp(r - left / capacity + error)
        columns = {"index": q * biomass, "catch": rates * biomass, "biomass": biomass}
        return pd.DataFrame({"time": np.arange(1, steps + 1), **columns})

    states = stacked({name: stock(q) for name, q in regions.items()}, "region")

    def truth() -> Truth:
        return {"states": states, "msy": _msy(regions, r, capacity)}

    index = with_observation_noise(states["index"].to_numpy(), observation_noise, rng)
    return states.drop(columns="biomass").assign(index=index), truth


def _msy(regions: dict[str, float], r: float, capacity: float) -> pd.DataFrame:
    from scipy.special import lambertw

    # The surplus S exp(r - S/K) - S peaks where (1 - S/K) exp(r - S/K) = 1.
    rate = 1 - (escapement_share := lambertw(np.exp(1 - r)).real)
    biomass = capacity * rate / escapement_share
    table = pd.DataFrame({"region": list(regions), "catchability": list(regions.values())})
    return table.assign(
        catch=rate * biomass,
        harvest_rate=rate,
        biomass=biomass,
        index=table["catchability"] * biomass,
    )
