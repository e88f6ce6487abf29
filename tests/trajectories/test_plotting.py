from inspect import signature

import pytest
from matplotlib.figure import Figure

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
