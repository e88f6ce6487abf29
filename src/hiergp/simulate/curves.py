"""A curve for plain regression."""

import numpy as np
import pandas as pd

from hiergp.errors import require_between
from hiergp.simulate.base import Outcome, Simulator, generator


@Simulator
def trend(
    points: int = 100,
    *,
    intercept: float = 1.0,
    slope: float = 0.5,
    sigma: float = 0.5,
    length: float = 1.0,
    span: float = 10.0,
    noise: float = 0.2,
    seed: int | None = 0,
) -> Outcome:
    """Columns x, evenly spaced from 0 to `span`, and y = intercept + slope x + wiggles + noise.

    The wiggles are a Matérn 1/2 process, sigma² exp(-|x - x'| / length). Truth: `states`.
    """
    rng = generator(seed, {"points": points}, noise=noise, sigma=sigma)
    require_between("length", length)
    require_between("span", span)
    x = np.linspace(0, span, points)
    # On an even grid the process is exactly a first-order autoregression.
    memory = np.exp(-span / max(points - 1, 1) / length)
    wiggles = sigma * rng.standard_normal(points)
    wiggles[1:] *= np.sqrt(1 - memory**2)
    for row in range(1, points):
        wiggles[row] += memory * wiggles[row - 1]
    states = pd.DataFrame({"x": x, "y": intercept + slope * x + wiggles})
    return states.assign(y=rng.normal(states["y"], noise)), lambda: {"states": states}
