"""Convergent cross mapping: its skill, its tests and its displays."""

import numpy as np
import pandas as pd
import pyEDM
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from typer.testing import CliRunner

import hiergp as hg
from hiergp.cli.app import app
from hiergp.edm._native.cross_map import CrossMapSkill, Neighbours, cross_map
from hiergp.edm.ccm.report import ccm_overview
from hiergp.edm.smap.exclusion import Exclusion

PAIR = ["prey count", "predator"]


def driven(steps=250, seed=0):
    """Two logistic maps, where the prey drives the predator and not the reverse."""
    states = [np.random.default_rng(seed).uniform(0.2, 0.6, 2)]
    for _ in range(steps - 1):
        x, y = states[-1]
        states.append([3.8 * x * (1 - x), y * (3.5 - 3.5 * y - 0.1 * x)])
    return pd.DataFrame(states, columns=PAIR).rename_axis("t").reset_index()


@pytest.mark.parametrize("series", [1, 9])
def test_many_libraries_at_once_equal_one_at_a_time(series):
    rng = np.random.default_rng(0)
    x, values, rows = rng.normal(size=(40, 3)), rng.normal(size=(40, series)), np.arange(40)
    members = rng.permuted(np.tile(rows, (70, 1)), axis=1) < rng.integers(4, 41, size=(70, 1))
    tally = CrossMapSkill(values, members, 3)
    cross_map(x, rows, Exclusion(rows, np.maximum(rows - 1, 0), np.minimum(rows + 2, 40)), tally)
    for library, skill in zip(members, tally.skill(), strict=True):
        usable = library & (np.abs(rows[:, None] - rows) > 1)
        distances = np.where(usable, np.linalg.norm(x[:, None] - x, axis=2), np.inf)
        nearest = distances.argsort(axis=1)[:, : min(4, library.sum() - 1)]
        near = np.take_along_axis(distances, nearest, axis=1)
        weights = np.exp(-near / near[:, :1])
        estimates = (weights * values[nearest, -1]).sum(axis=1) / weights.sum(axis=1)
        assert_allclose(skill[-1], np.corrcoef(estimates, values[:, -1])[0, 1], atol=1e-10)


def test_kept_neighbours_estimate_shifted_values_and_pass_over_missing_ones():
    rng, rows = np.random.default_rng(0), np.arange(40)
    x, values = rng.normal(size=(40, 2)), rng.normal(size=(45, 1))
    places, kept = np.where(rows % 7, rows + 5, -1), Neighbours(np.ones((1, 40), dtype=bool), 2)
    cross_map(x, rows, Exclusion(rows, rows, rows + 1), kept)
    distances = np.linalg.norm(x[:, None] - x, axis=2)
    nearest = distances.argsort(axis=1)[:, 1:4]
    near = np.take_along_axis(distances, nearest, axis=1)
    weights = np.exp(-near / near[:, :1]) * (places[nearest] >= 0)
    used = (places >= 0) & weights.any(axis=1)
    estimates = np.average(values[places[nearest], 0][used], axis=1, weights=weights[used])
    assert_allclose(
        kept.skill(values, places), np.corrcoef(estimates, values[places[used], 0])[0, 1]
    )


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


def test_the_command_writes_its_tables_and_report(tmp_path):
    driven().assign(**{"<b>": np.arange(250) % 7}).to_csv(tmp_path / "in.csv", index=False)
    columns = [word for name in (*PAIR, "<b>") for word in ("--column", name)]
    options = ["--time", "t", "-E", "2", "--samples", "5", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, ["ccm", str(tmp_path / "in.csv"), *columns, *options])
    assert "evidence that prey count drives predator" in result.output
    assert len(pd.read_csv(tmp_path / "out" / "summary.csv")) == 6
    assert len(pd.read_csv(tmp_path / "out" / "ccm.csv")) == 60
    assert "<b> drives" not in (tmp_path / "out" / "report.html").read_text()


def test_a_report_can_be_written_from_python(tmp_path):
    result = hg.ccm(driven(60), PAIR, time="t", surrogates=0, samples=3)
    assert "no link was tested" in hg.ccm_report(result, tmp_path / "r.html").read_text()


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


def test_tables_at_several_lags_can_be_read_together():
    table = driven(80)
    links = pd.concat([hg.ccm(table, PAIR, time="t", E=2, lag=lag, seed=1) for lag in range(5)])
    assert list(hg.ccm_summary(links).index[::6]) == [
        "prey count drives predator",
        "prey count drives predator (rho at lag 3)",
    ]
    assert len(hg.ccm_plot(links).axes[0].get_legend().texts) == 11
    cells = [text.get_text() for text in hg.ccm_plot(links, "matrix").axes[0].texts]
    assert f"{hg.ccm_summary(links)['rho_after'].max():.2g}" in cells


def test_a_radius_that_hides_every_row_is_refused():
    with pytest.raises(hg.DataError, match="hides every row"):
        hg.ccm(driven(40), PAIR, time="t", exclude=40)


@pytest.mark.parametrize("show", [hg.ccm_summary, hg.ccm_plot])
def test_only_rows_of_a_result_are_shown(show):
    for table in (driven(40), hg.ccm(driven(40), PAIR, time="t", samples=1)[:0]):
        with pytest.raises(hg.DataError, match=r"hg\.ccm returns"):
            show(table)


def test_the_findings_name_a_strong_link_whose_direction_is_open():
    links = hg.ccm(
        hg.simulate.hastings_powell(300), ["X", "Y", "Z"], time="time", samples=5, seed=1
    )
    assert "from the reverse: X drives Y" in ccm_overview(links).findings[-1]
