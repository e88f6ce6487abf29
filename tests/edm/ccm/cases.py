"""Systems whose causal links are known."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

PAIR = ["prey count", "predator"]


def driven(steps=250, seed=0):
    """Two logistic maps, where the prey drives the predator and not the reverse."""
    states = [np.random.default_rng(seed).uniform(0.2, 0.6, 2)]
    for _ in range(steps - 1):
        x, y = states[-1]
        states.append([3.8 * x * (1 - x), y * (3.5 - 3.5 * y - 0.1 * x)])
    return pd.DataFrame(states, columns=PAIR).rename_axis("t").reset_index()


def forced_stock(seed, memory=0.3, delay=1):
    rng = np.random.default_rng(seed)
    temp, fish = lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=130)), np.ones(130)
    for t in range(15, 130):
        push = 0.2 * temp[t - delay] + 0.02 * rng.normal()
        fish[t] = fish[t - 1] * np.exp(1 - fish[t - 1] + push)
    return pd.DataFrame({"t": range(100), "temp": temp[30:], "fish": fish[30:]})


def two_way_maps(seed):
    states = [np.random.default_rng(seed).uniform(0.2, 0.6, 2)]
    for _ in range(299):
        a, b = states[-1]
        states.append([a * (3.8 - 3.8 * a - 0.07 * b), b * (3.77 - 3.77 * b - 0.08 * a)])
    return pd.DataFrame(states, columns=["a", "b"]).assign(t=range(300))
