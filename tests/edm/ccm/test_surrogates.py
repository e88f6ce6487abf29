"""Shared seasons and trends are not taken for causes."""

import numpy as np
import pandas as pd
import pytest
from edm.ccm.cases import PAIR, driven
from scipy.signal import lfilter

import hiergp as hg


@pytest.mark.parametrize(("null", "low", "high"), [("auto", 0.005, 0.08), ("shuffle", 0.9, 1)])
def test_a_shared_season_is_not_a_cause(null, low, high):
    rng, month, found = np.random.default_rng(1), np.arange(144), []
    for seed in range(150 if null == "auto" else 5):
        noise = lfilter([0.4], [1, -0.6], rng.normal(size=(2, 144)))
        a, b = np.exp(np.sin(2 * np.pi * (month / 12 + rng.random((2, 1)))) + noise)
        settings = {"E": 3, "samples": 1, "surrogates": 39, "null": null, "seed": seed}
        found.append(hg.ccm({"t": month, "a": a, "b": b}, ["a", "b"], time="t", **settings))
    pairs = pd.concat([hg.ccm_summary(result) for result in found])
    assert low <= np.mean(pairs["p_value"] <= 0.05) <= high
    assert null == "shuffle" or np.mean(pairs["p_convergence"] <= 0.05) <= high


def test_a_link_is_found_beneath_a_season():
    table = driven(300).assign(t=pd.date_range("1990-01-31", periods=300, freq="ME"))
    table["prey count"] += 0.2 * np.sin(2 * np.pi * np.arange(300) / 12)
    result = hg.ccm(table.drop([0, 50]), PAIR, time="t", targets="predator", E=2, seed=1)
    assert set(result["null"]) == {"seasonal (12 steps)"}
    assert hg.ccm_summary(result)["supported"].item()


def time_alone(kind, rng, steps):
    """What both columns of one site share."""
    time, size, phase = np.arange(steps), rng.normal(), rng.random()
    if kind == "curved trend":
        return 3 * np.tanh(6 * time / steps - 3)
    if kind == "own trend":
        return size * time / 5
    return 2 * np.sin(2 * np.pi * (time / 12 + phase * (kind == "own season")))


@pytest.mark.parametrize(
    ("kind", "sites", "steps"),
    [("curved trend", 1, 120), ("own trend", 6, 25), ("own season", 4, 48), ("season", 6, 24)],
)
def test_what_time_explains_at_each_site_is_not_a_cause(kind, sites, steps):
    rng, fired = np.random.default_rng(2), []
    for seed in range(40):
        shared = np.concatenate([time_alone(kind, rng, steps) for _ in range(sites)])
        a, b = shared + rng.normal(size=(2, len(shared)))
        site, t = divmod(np.arange(len(shared)), steps)
        table = {"site": site, "t": t, "a": a, "b": b}
        settings = {"E": 3, "samples": 1, "surrogates": 39, "seed": seed}
        result = hg.ccm(table, ["a", "b"], time="t", group="site", **settings)
        fired += list(hg.ccm_summary(result)["p_value"] <= 0.05)
    assert np.mean(fired) <= 0.125
