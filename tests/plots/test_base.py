import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from hiergp import SettingError
from hiergp.plots import base


@pytest.mark.parametrize("name", ["$x$", "_a", r"\$5 ^ $\bad{$"])
def test_users_text_stays_text(name):
    with base.offscreen():
        figure, ax = base.single()
    base.legend(ax, [base.points(ax, [1], [1])], [name], title=name)
    base.label(ax, name, name, name)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert svg.getvalue().count(f">{name}</text>") == 5


def test_pyplot_knows_the_users_figures_alone_and_its_style_is_untouched():
    style, before = dict(mpl.rcParams), set(pyplot.get_fignums())
    with base.offscreen():
        base.panels(3)
    figure, _ = base.single()
    assert set(pyplot.get_fignums()) - before == {figure.number}
    assert dict(mpl.rcParams) == style
    pyplot.close(figure)


def test_the_users_axes_are_used_or_divided():
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert base.single(left) == (figure, left)
    assert base.panels(2, np.array([left, right])) == (figure, [left, right])
    with pytest.raises(SettingError, match="list of 3"):
        base.panels(3, [left, right])
    _, parts = base.panels(3, right)
    assert figure.axes == [left, *parts]


def test_small_multiples_are_named_along_their_outer_edges():
    with base.offscreen():
        _, axes = base.panels(5)
    base.label_panels(axes, "x", "y")
    assert [ax.get_xlabel() + ax.get_ylabel() for ax in axes] == ["y", "", "x", "xy", "x"]


def test_a_long_legend_stays_within_a_users_axes():
    ax = Figure(figsize=(10, 4)).subplots(1, 2)[0]
    lines = ax.plot([[0] * 12, [1] * 12])
    base.legend(ax, lines, [f"site {number}" for number in range(12)], outside=True)
    assert ax.get_legend().get_window_extent().x1 <= ax.get_window_extent().x1
