import numpy as np
import pandas as pd
import pytest

import hiergp as hg
from hiergp.base import overview


def test_the_findings_count_the_links_of_a_community():
    data, truth = hg.simulate.ricker_network.with_truth(4, 150)
    links = truth["jacobian"].query("target != source and value != 0")
    count = len(links.drop_duplicates(["target", "source"]))
    fit = hg.GPEDM(y=["x1", "x2", "x3", "x4"], time="time").fit(data)
    assert overview(fit).findings[1].startswith(f"{count} of the 12 effects")


def test_with_exact_lags_groups_of_unequal_size_are_sent_to_local_scaling():
    sites = [
        hg.simulate.ricker(30, seed=k).eval(f"abundance = abundance * {10**k}") for k in (0, 1)
    ]
    data = pd.concat(site.assign(site=k) for k, site in enumerate(sites))
    keys = {"y": "abundance", "time": "time", "group": "site", "E": 1, "observation_noise": 0}
    with pytest.warns(hg.FitWarning, match="-fold in the spread of abundance"):
        hg.GPEDM(**keys, scaling="global").fit(data)
    automatic = overview(hg.GPEDM(**keys).fit(data))
    assert not automatic.cautions
    assert "local (chosen automatically)" in repr(hg.GPEDM(**keys).fit(data))


def test_noise_is_seldom_said_to_depend_on_its_past():
    tables = ({"t": range(50), "y": np.random.default_rng(s).normal(size=50)} for s in range(30))
    said = [overview(hg.GPEDM(y="y", time="t").fit(table)).findings[1] for table in tables]
    assert sum("no clear dependence" in finding for finding in said) >= 28


def test_the_printout_of_an_exact_fit_says_when_its_lags_are_logged():
    table = hg.simulate.ricker(40, seed=0)
    for x_transform in ("log", None):
        settings = {"transform": "log", "x_transform": x_transform, "observation_noise": 0}
        printed = repr(hg.GPEDM(y="abundance", time="time", E=1, **settings).fit(table))
        assert "state-space" not in printed
        assert ("scale of the lags" in printed.lower()) == (x_transform == "log")
