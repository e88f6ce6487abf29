from inspect import signature

import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from trajectories.cohorts import fit_mice, mice

import hiergp as hg
from hiergp.trajectories.plotting import PLOTS


@pytest.mark.parametrize("kind", [kind for kind in PLOTS if kind not in ("effects", "synergy")])
def test_every_figure_draws_on_the_users_axes(trial_fit, kind):
    figure = Figure()
    options = {"method": "map"} if kind == "backtest" else {}
    assert trial_fit.plot(kind, figure.add_subplot(), **options) is figure
    assert all(ax.has_data() for ax in figure.axes)


def test_plot_lists_the_options_of_every_kind(trial_fit):
    options = {name for plot in PLOTS.values() for name in signature(plot).parameters}
    assert options - {"fit"} == set(signature(trial_fit.plot).parameters) - {"kind"}


@pytest.mark.parametrize("option", ["window", "colour"])
def test_a_wrong_option_is_answered_with_the_right_ones(trial_fit, option):
    with pytest.raises(hg.SettingError, match=rf"no option '{option}'.*quantity"):
        trial_fit.plot("nadir", **{option: 1})


def colours_of(artists):
    return {to_hex(artist.get_color()) for artist in artists}


def test_an_arm_has_one_colour_in_every_figure(random_walk_fit):
    def lines(kind, **options):
        return random_walk_fit.plot(kind, Figure().add_subplot(), **options).axes[0].lines

    control, treated = (colours_of([line]) for line in lines("population")[:2])
    assert treated <= colours_of(lines("contrast")) - control
    assert colours_of(lines("regrowth", individuals=True)) == control | treated
    assert colours_of(lines("nadir", individuals=[2])) == treated


def test_skewed_sizes_get_a_log_axis_that_no_forecast_stretches():
    table = mice(0.15, 0, days=range(0, 41, 4)).query("v < 3000")
    fit = fit_mice(table)
    for log, scale in ((None, "log"), (False, "linear")):
        ax = fit.plot("population", Figure().add_subplot(), times=range(60), log=log).axes[0]
        assert ax.get_yscale() == scale
        assert table["v"].max() < ax.get_ylim()[1] < 1.5 * table["v"].max()
