"""How often a lag model sets a value aside: in clean series, and with one value multiplied.

python benchmarks/outliers.py
"""

from functools import partial

import numpy as np
from nonlinearity import autoregression, gompertz, ricker
from timing import show

from hiergp.edm.model import Embedding
from hiergp.edm.outliers import find_outliers

SERIES = {
    "normal, CV 0.1": lambda rng, rows: 10 + autoregression(rng, rows),
    "normal, mean 0": autoregression,
    "Student t, 3 degrees of freedom": lambda rng, rows: rng.standard_t(3, rows),
    "lognormal, sd 0.3": partial(gompertz, sd=0.3),
    "lognormal, sd 0.8": gompertz,
    "skewed counts near 3": lambda rng, rows: rng.poisson(3 * gompertz(rng, rows)),
    "Ricker, r = 3": ricker,
    "Ricker, r = 3.8, noise 0.3": partial(ricker, r=3.8, noise=0.3),
}


def set_aside(values, factor):
    """With a `factor`, the middle value becomes that multiple of the largest."""
    values = values.astype(float)
    if factor:
        values[len(values) // 2] = factor * values.max()
    embedding = Embedding(y="y", time="t", keep_outliers=True)
    panel = embedding._training_data({"t": range(len(values)), "y": values}).panel
    return bool(find_outliers(panel))


def rates(name, rows, rng):
    series = [SERIES[name](rng, rows) for _ in range(100)]
    factors = {"clean": None, "× 3": 3, "× 10": 10, "× 100": 100}
    found = {label: sum(set_aside(x, factor) for x in series) for label, factor in factors.items()}
    return {"% of series": name, "steps": rows} | found


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    show([rates(name, rows, generator) for name in SERIES for rows in (30, 100)])
