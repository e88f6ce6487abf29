"""Harvested stocks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hiergp.errors import SettingError, require_between
from hiergp.simulate.base import Outcome, Simulator, Truth, generator, measured, stacked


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
) -> Outcome:
    """Columns region (R1, R2, ..., one for each catchability q), time, index = q B, and catch.

    S = B - catch, B <- S exp(r - S / capacity + e). The share of B that is caught moves evenly
    from the first value of `harvest` to the second.

    Truth: `states`, with the biomass; and `msy`, one row a region: the largest steady `catch`
    without noise, and its `harvest_rate`, `biomass`, `index` and `catchability`.
    """
    regions = {f"R{number}": q for number, q in enumerate(np.ravel(catchability).tolist(), 1)}
    sizes = {"steps": steps, "the number of catchabilities": len(regions)}
    rng = generator(seed, sizes, noise=noise, observation_noise=observation_noise)
    for name, value in [("r", r), ("capacity", capacity), ("catchability", min(regions.values()))]:
        require_between(name, value)
    shares = np.ravel(harvest)
    if not 1 <= len(shares) <= 2 or not ((shares >= 0) & (shares < 1)).all():
        raise SettingError(f"harvest must be one or two shares, from 0 to below 1, not {harvest}.")
    rates = np.linspace(shares[0], shares[-1], steps)

    def stock(q: float) -> pd.DataFrame:
        biomass = np.full(steps, 1.5 * capacity)
        for step, shock in enumerate(rng.normal(0, noise, steps - 1)):
            left = biomass[step] * (1 - rates[step])
            biomass[step + 1] = left * np.exp(r - left / capacity + shock)
        columns = {"index": q * biomass, "catch": rates * biomass, "biomass": biomass}
        return pd.DataFrame({"time": np.arange(1, steps + 1), **columns})

    states = stacked({name: stock(q) for name, q in regions.items()}, "region")

    def truth() -> Truth:
        return {"states": states, "msy": _msy(regions, r, capacity)}

    index = measured(states["index"].to_numpy(), observation_noise, rng)
    return states.drop(columns="biomass").assign(index=index), truth


def _msy(regions: dict[str, float], r: float, capacity: float) -> pd.DataFrame:
    from scipy.special import lambertw

    # The surplus S exp(r - S/K) - S peaks where (1 - S/K) exp(r - S/K) = 1.
    rate = 1 - (spared := lambertw(np.exp(1 - r)).real)
    biomass = capacity * rate / spared
    table = pd.DataFrame({"region": list(regions), "catchability": list(regions.values())})
    return table.assign(
        catch=rate * biomass,
        harvest_rate=rate,
        biomass=biomass,
        index=table["catchability"] * biomass,
    )
