"""Cross-map skill against pyEDM, on awkward data, and with bad settings."""

import numpy as np
import pandas as pd
import pyEDM
import pytest
from edm.ccm.cases import PAIR, driven

import hiergp as hg


@pytest.mark.parametrize(("lag", "exclude"), [(0, 0), (1, 3)])
def test_skill_agrees_with_pyedm(lag, exclude):
    data, sizes = hg.simulate.hastings_powell(200), [10, 40, 120, 198]
    settings = {"time": "time", "E": 3, "lag": lag, "exclude": exclude, "seed": 1}
    ours = hg.ccm(data, ["X", "Z"], library_sizes=sizes, **settings)
    peer = {"E": 3, "Tp": -lag, "exclusionRadius": exclude, "seed": 1, "parallel": False}
    theirs = pyEDM.CCM(data, "X", "Z", sizes, sample=100, **peer)
    for (source, target), curve in ours.groupby(["source", "target"]):
        error = np.abs(curve["rho"].to_numpy() - theirs[f"{target}:{source}"])
        assert (error <= 4 * curve["sd"].to_numpy() * (2 / 100) ** 0.5 + 1e-4).all()


def test_the_source_is_the_cause():
    result = hg.ccm(driven(), PAIR, time="t", seed=1)
    assert hg.ccm_summary(result)["supported"].to_dict() == {
        "prey count drives predator": True,
        "predator drives prey count": False,
    }
    assert result.query("source == 'prey count'")["rho"].is_monotonic_increasing


def test_short_series_count_together_and_their_levels_count_for_nothing():
    sites = [driven(20, seed).assign(site=seed) for seed in range(12)]
    table = pd.concat(sites, ignore_index=True)
    table[PAIR] += 10 * table[["site"]].to_numpy()
    result = hg.ccm(table, PAIR, time="t", group="site", E=2, seed=1)
    assert list(hg.ccm_summary(result)["supported"]) == [True, False]
    assert result["library_size"].max() == 12 * 19
    shuffled = table.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(
        result, hg.ccm(shuffled, PAIR, time="t", group="site", E=2, seed=1)
    )


def test_ties_zeros_and_blanks_give_finite_skill():
    table = driven(80).round(1)
    table.loc[10:40, "predator"], table.loc[0, PAIR] = 0, np.nan
    result = hg.ccm(table, PAIR, time="t", exclude=2, seed=1)
    assert np.isfinite(result.select_dtypes("number")).all(axis=None)


@pytest.mark.parametrize(
    "settings",
    [
        {"columns": PAIR[:1]},
        {"library_sizes": [2]},
        {"library_sizes": []},
        {"null": "phase", "season": 12},
        {"samples": 0},
        {"surrogates": 10},
        {"seed": -1},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(hg.SettingError):
        hg.ccm(driven(40), **{"columns": PAIR, "time": "t"} | settings)


def test_too_many_libraries_are_refused_at_once():
    with pytest.raises(hg.DataError, match="memory"):
        hg.ccm(driven(), PAIR, time="t", samples=10**10)


def test_a_radius_that_hides_every_row_is_refused():
    with pytest.raises(hg.DataError, match="hides every row"):
        hg.ccm(driven(40), PAIR, time="t", exclude=40)


def test_groups_of_different_sizes_give_no_skill():
    sizes = np.repeat([1, 3, 10], 40)
    noise = sizes * (5 + np.random.default_rng(0).normal(size=(15, 2, 120)))
    tables = [{"site": sizes, "t": np.arange(120) % 40, "a": a, "b": b} for a, b in noise]
    links = [hg.ccm(x, ["a", "b"], time="t", group="site", samples=1, seed=1) for x in tables]
    pairs = pd.concat(map(hg.ccm_summary, links))
    assert pairs[["rho", "rho_after", "rho_same_step"]].mean().abs().max() < 0.12
    assert pairs["supported"].mean() <= 0.1


def test_too_many_pairs_are_refused_before_the_table_is_read():
    with pytest.raises(hg.DataError, match="999,000 pairs, and the limit is 250,000"):
        hg.ccm("absent.csv", [f"x{i}" for i in range(1000)], time="t")


def test_too_much_work_is_refused_at_once():
    table = pd.DataFrame(np.random.default_rng(0).random((2000, 400))).add_prefix("x")
    with pytest.raises(hg.DataError, match="159,600 pairs of 2,000 rows"):
        hg.ccm(table.assign(t=range(2000)), list(table), time="t")


def test_ties_do_not_depend_on_units():
    counts = (20 * driven(100)[PAIR]).round()
    links = [
        hg.ccm((counts * unit).assign(t=range(100)), PAIR, time="t", surrogates=0, seed=1)["rho"]
        for unit in (1, 0.1)
    ]
    assert np.allclose(*links, atol=1e-7)
