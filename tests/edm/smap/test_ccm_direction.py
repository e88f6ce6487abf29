"""Which way a cross-mapped link points, and which rows it rests on."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import hiergp as hg
from hiergp.data.table import Table
from hiergp.edm.ccm.report import ccm_overview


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


def share_supported(tables, columns=("temp", "fish"), **settings):
    """For the first column driving the second, then the reverse."""
    settings = {"time": "t", "samples": 1, "surrogates": 99, "seed": 1} | settings
    found = [hg.ccm_summary(hg.ccm(table, columns, **settings))["supported"] for table in tables]
    return np.mean(found, axis=0)


@pytest.mark.parametrize(
    ("system", "settings"),
    [
        ({}, {}),
        ({}, {"lag": 1}),
        ({}, {"E": 2}),
        ({"memory": 0.9}, {}),
        ({"delay": 4}, {"E": 2}),
        ({"delay": 12}, {"E": 3, "lag": 12}),
    ],
)
def test_a_random_driver_that_acts_later_is_the_cause(system, settings):
    true, false = share_supported([forced_stock(seed, **system) for seed in range(15)], **settings)
    assert true >= 0.7
    assert false <= 0.15


def test_a_link_within_one_step_is_given_no_direction():
    tables = [forced_stock(seed, delay=0) for seed in range(10)]
    assert share_supported(tables).max() <= 0.1
    findings = ccm_overview(hg.ccm(tables[0], ["temp", "fish"], time="t", E=2, seed=1)).findings
    assert all("no clear evidence" in text and "seem linked" in text for text in findings)


def test_both_ways_of_a_two_way_link_are_found():
    assert share_supported(map(two_way_maps, range(10)), ("a", "b")).min() >= 0.8


def test_the_search_over_delays_is_paid_for():
    noise = np.random.default_rng(0).normal(size=(200, 2, 60))
    settings = {"time": "t", "E": 2, "samples": 1, "surrogates": 39, "null": "shuffle"}
    found = [
        hg.ccm({"t": range(60), "a": a, "b": b}, ["a", "b"], seed=seed, **settings)
        for seed, (a, b) in enumerate(noise)
    ]
    assert np.mean(pd.concat(map(hg.ccm_summary, found))["p_value"] <= 0.05) <= 0.09


def test_groups_of_different_sizes_give_no_skill():
    sizes = np.repeat([1, 3, 10], 40)
    noise = sizes * (5 + np.random.default_rng(0).normal(size=(15, 2, 120)))
    tables = [{"site": sizes, "t": np.arange(120) % 40, "a": a, "b": b} for a, b in noise]
    links = [hg.ccm(x, ["a", "b"], time="t", group="site", samples=1, seed=1) for x in tables]
    pairs = pd.concat(map(hg.ccm_summary, links))
    assert pairs[["rho", "rho_after", "rho_same_step"]].mean().abs().max() < 0.12
    assert pairs["supported"].mean() <= 0.1


def test_rows_left_out_are_those_that_each_library_lacks(tmp_path):
    table = forced_stock(0)
    table.loc[[20, 50], "fish"] = np.nan
    links = hg.ccm(table, ["temp", "fish"], time="t", E=4, seed=1)
    unused = ccm_overview(links, Table(table)).left_out
    assert list(unused["count"]) == [3 + 2 * 4, 3 + 2]
    assert list(100 - unused["count"]) == list(hg.ccm_summary(links)["library_size"])
    assert unused["rows"].str.contains("fish is blank in").all()
    assert "89 of 100 used" in hg.ccm_report(links, tmp_path / "r.html").read_text()
