import examples
import pytest
from matplotlib.figure import Figure

import hiergp as hg
from hiergp.kernels import RBF


def drawn_on_the_users_axes(draw):
    figure = Figure()
    assert draw(figure.add_subplot()) is figure
    figure.draw_without_rendering()  # unescaped dollar signs in the names would fail here
    return figure


@pytest.mark.parametrize("kind", ["curve", "slope", "observed"])
def test_regression_figures(kind):
    figure = drawn_on_the_users_axes(lambda ax: examples.fit("GPRegression").plot(kind, ax))
    assert "<script>" in figure.axes[0].get_ylabel()


def test_figures_of_a_kernel():
    x = [0.0, 1.0, 2.0]
    mesh = (
        drawn_on_the_users_axes(lambda ax: hg.plot_covariance(RBF(1, 2), x, ax))
        .axes[0]
        .collections[0]
    )
    assert mesh.get_array().max() == pytest.approx(4)
    assert (
        len(drawn_on_the_users_axes(lambda ax: hg.plot_prior_draws(RBF(), x, 3, ax)).axes[0].lines)
        == 4
    )
