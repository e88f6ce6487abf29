import numpy as np
import pandas as pd
import pytest
from edm.cases import NETWORK, SPECIES
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import hiergp as hg
from hiergp.base import draw_plot
from hiergp.plots import base


def drawn(fit, kind, ax=None, **options):
    with base.offscreen():
        return draw_plot(fit, kind, ax, **options)


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    site, year = np.indices((3, 30)).reshape(2, -1)
    data = pd.DataFrame({"site": site, "year": year, "n": rng.lognormal(4, 1.5, 90)})
    data = data[~data["year"].between(10, 14)]
    return hg.SMap(y="n", time="year", group="site", E=1, theta=1, transform="log").fit(data)


@pytest.fixture(scope="module")
def community():
    return hg.SMap(y=SPECIES, time="time", E=2, theta=2).fit(NETWORK)


@pytest.mark.parametrize("kind", ["fitted", "forecast", "observed"])
def test_skewed_counts_go_on_a_log_axis_unless_refused(survey, kind):
    assert {ax.get_yscale() for ax in drawn(survey, kind).axes} == {"log"}
    assert {ax.get_yscale() for ax in drawn(survey, kind, log=False).axes} == {"linear"}


def test_a_group_has_one_colour_in_every_figure(survey):
    lines = [
        drawn(survey, "fitted").axes[2].lines[0],
        drawn(survey, "fitted", group=2).axes[0].lines[0],
        drawn(survey, "forecast", group=2, until=31).axes[0].lines[0],
        drawn(survey, "jacobian", group=2).axes[0].lines[1],
        drawn(survey, "observed").axes[0].lines[2],
    ]
    assert {to_hex(line.get_color()) for line in lines} == {base.PALETTE[2].lower()}


def test_no_line_of_predictions_bridges_a_gap(survey):
    x, y = drawn(survey, "fitted").axes[0].lines[0].get_data()
    joined = np.isfinite(y[1:] + y[:-1])
    assert np.diff(x)[joined].max() == 1


def strengths(fit, values):
    """The fit's Jacobian, with `values` by (source, target, lag) and zero elsewhere."""
    table = fit.jacobian()
    links = zip(table["source"], table["target"], table["lag"], strict=True)
    return table.assign(mean=[values.get(link, 0.0) for link in links])


def test_a_communitys_map_has_a_column_for_each_species(community):
    table = strengths(community, {("x1", "x2", 1): 0.5, ("x1", "x2", 2): 0.25})
    matrix = drawn(community, "interactions", table=table).axes[0].images[0].get_array()
    expected = np.zeros((3, 3))
    expected[1, 0] = 0.75 * NETWORK["x1"].std() / NETWORK["x2"].std()
    np.testing.assert_allclose(matrix, expected)


def test_a_communitys_strengths_through_time_are_those_between_species(community):
    table = strengths(community, {("x3", "x1", 2): -0.5, ("x2", "x2", 1): 2.0})
    ax = drawn(community, "jacobian", table=table, most=1).axes[0]
    assert ax.get_title("left") == "x3_2 → x1"


def test_one_species_has_a_bar_for_each_lag():
    fit = hg.SMap(y="x1", time="time", E=3, theta=2).fit(NETWORK)
    widths = [bar.get_width() for bar in drawn(fit, "interactions").axes[0].patches]
    np.testing.assert_allclose(widths, fit.jacobian().groupby("lag")["mean"].median())
    with pytest.raises(hg.SettingError, match="several"):
        drawn(fit, "network")


def test_a_networks_arrows_run_from_cause_to_effect(community):
    table = strengths(community, {("x3", "x1", 1): -0.5, ("x2", "x2", 1): 2.0})
    ax = drawn(community, "network", table=table).axes[0]
    places = {text.get_text(): text.xy for text in ax.texts}
    for part in ax.patches:
        assert part._posA_posB == [places["x3"], places["x1"]]
        assert to_hex(part.get_edgecolor()) == base.BLUE.lower()
    assert len(ax.patches) == 2  # a shaft and a head
    assert not drawn(community, "network", table=strengths(community, {})).axes[0].patches


@pytest.mark.parametrize("kind", ["observed", "forecast"])
def test_a_legend_stays_out_of_the_users_next_panel(survey, kind):
    figure = Figure(figsize=(10, 4))
    left, right = figure.subplots(1, 2)
    draw_plot(survey, kind, left, **({"group": 0} if kind == "forecast" else {}))
    figure.draw_without_rendering()
    assert left.get_legend().get_window_extent().x1 < right.get_window_extent().x0


@pytest.mark.parametrize(("time", "group"), [("step", "source"), ("lag", "target"), ("t", "code")])
def test_keys_may_be_named_like_our_own_columns(time, group):
    data = hg.simulate.theta_logistic(25).rename(columns={"time": time, "population": group})
    fit = hg.SMap(y="abundance", time=time, group=group, E=1, theta=1).fit(data)
    for kind in ("fitted", "forecast"):
        titles = [ax.get_title("left") for ax in drawn(fit, kind).axes]
        assert titles == list(data[group].unique())
    assert drawn(fit, "jacobian").axes[0].get_title("left") == "abundance → abundance"
