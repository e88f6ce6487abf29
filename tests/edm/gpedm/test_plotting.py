import examples
import pytest
from matplotlib.figure import Figure

import hiergp as hg

KINDS = ["fitted", "observed", "forecast", "interactions", "jacobian", "relevance"]
KINDS += ["conditional", "surface", "correlations", "stability"]


def drawn_on_the_users_axes(draw):
    figure = Figure()
    assert draw(figure.add_subplot()) is figure
    figure.draw_without_rendering()  # unescaped dollar signs in the names would fail here
    return figure


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_draws_data_on_given_axes(kind):
    figure = drawn_on_the_users_axes(lambda ax: examples.fit("GPEDM").plot(kind, ax))
    assert all(ax.has_data() for ax in figure.axes)


def test_a_community_shares_one_relevance_map():
    fit = hg.GPEDM(y=["x1", "x2"], time="time").fit(hg.simulate.ricker_network(2, 60))
    figure = drawn_on_the_users_axes(lambda ax: fit.plot("relevance", ax))
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["x1", "x2"]


def test_options_reach_the_result_that_is_drawn():
    fit = hg.GPEDM(y="x1", x=["x1", "x2"], time="time", E=1).fit(hg.simulate.ricker_network(2, 60))
    options = {"at": {"x2_1": 0.4}, "values": [0.2, 0.5, 0.9]}
    line = fit.plot("conditional", predictors="x1_1", **options).axes[0].lines[0]
    assert list(line.get_ydata()) == list(fit.conditional("x1_1", **options)["median"])
    line = fit.plot("forecast", steps=3, drivers={"x2": 0.4}, paths=50).axes[0].lines[0]
    expected = fit.forecast(3, drivers={"x2": 0.4}, paths=50, seed=0)
    assert list(line.get_ydata()) == list(expected["median"])


@pytest.mark.parametrize("option", [{"steps": 3}, {"colour": "red"}])
def test_an_option_that_the_kind_lacks_is_explained(option):
    with pytest.raises(hg.SettingError, match=r"'relevance' has no option .* target"):
        examples.fit("GPEDM").plot("relevance", **option)
