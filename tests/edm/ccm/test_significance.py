"""The direction of a link, and the error rate of its tests."""

import numpy as np
import pandas as pd
import pytest
from edm.ccm.cases import forced_stock, two_way_maps
from scipy.signal import lfilter
from support import shared

import hiergp as hg
from hiergp.edm.ccm.report import overview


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
    findings = overview(hg.ccm(tables[0], ["temp", "fish"], time="t", E=2, seed=1)).findings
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


@pytest.mark.parametrize("seed", range(3))
def test_a_laboratory_predator_and_its_prey_drive_each_other(seed):
    table = shared("data/veilleux.csv")
    links = hg.ccm(table, ["paramecium", "didinium"], time="sample", samples=1, seed=seed)
    assert hg.ccm_summary(links)["supported"].all()


def test_a_shared_driver_seen_through_unequal_noise_is_no_link():
    noise = np.random.default_rng(0).normal(size=(15, 3, 150))
    drivers = lfilter([0.6], [1, -0.8], noise[:, 0])
    tables = [
        {"t": range(150), "a": driver + 0.3 * a, "b": driver + b}
        for driver, (_, a, b) in zip(drivers, noise, strict=True)
    ]
    assert share_supported(tables, ("a", "b")).max() <= 0.1
