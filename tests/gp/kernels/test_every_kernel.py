import numpy as np
import pytest
from support import finite_differences

from hiergp import kernels as k
from hiergp.errors import SettingError
from hiergp.gp.kernels.base import Scales, contract
from hiergp.gp.pairs import Grid, Pairs, Points
from hiergp.gp.parameters import Parameters
from hiergp.priors import LogNormal


def cauchy(s, t, length, sigma):
    return sigma**2 / (1 + ((s - t) / length) ** 2)


KERNELS = [
    *(getattr(k, name)() for name in k.__all__ if name not in ("Kernel", "CustomKernel")),
    k.Constant() + k.Brownian(origin=2.0) + k.IntegratedOU(origin=2.0),
    k.CustomKernel(cauchy, smooth=True, length=LogNormal(2, 1), sigma=1.5),
    k.Linear() * k.RBF() + k.Periodic() * k.Matern52(),
]
every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)
S, T = np.random.default_rng(0).uniform(-1, 5, (2, 9))


def with_medians(kernel, columns="t"):
    kernel = kernel.with_defaults(Scales(dict.fromkeys(columns, (0.0, 5.0))))
    return kernel, Parameters(kernel.parameters()).medians()


def grid(a, b):
    return Grid(*(Points(x.reshape(len(x), -1), np.zeros(len(x), int)) for x in (a, b)))


@every_kernel
@pytest.mark.parametrize("pairs", [grid(S, T), Pairs.of_times(S, T)], ids=["grid", "list"])
def test_parameter_gradients(kernel, pairs):
    kernel, theta = with_medians(kernel)
    weights = np.random.default_rng(1).normal(size=pairs.shape)
    value, terms = kernel.value_and_gradient(theta, pairs)
    expected = finite_differences(lambda x: np.vdot(weights, kernel.value(x, pairs)), theta)
    assert value == pytest.approx(kernel.value(theta, pairs))
    assert contract(terms, pairs, weights) == pytest.approx(expected, rel=1e-5, abs=1e-7)


@every_kernel
def test_input_slopes(kernel):
    kernel, theta = with_medians(kernel)
    if not kernel.smooth:
        with pytest.raises(SettingError, match="rough"):
            kernel.slope(theta, grid(S, T))
        return
    slope = finite_differences(lambda h: kernel.value(theta, grid(S + h, T)), [0.0])[0]
    both = finite_differences(lambda h: kernel.slope(theta, grid(S, T + h)), [0.0], 1e-4)[0]
    assert kernel.slope(theta, grid(S, T)) == pytest.approx(slope, rel=1e-5, abs=1e-6)
    assert kernel.slope_covariance(theta, grid(S, T)) == pytest.approx(both, rel=1e-5, abs=1e-6)


@every_kernel
def test_covariances_are_valid_and_a_stack_of_draws_broadcasts(kernel):
    kernel, theta = with_medians(kernel)
    stack = np.array([theta, 1.3 * theta])
    values = kernel.value(stack.T[:, :, None, None], Pairs.of_times(S[:, None], S))
    for draw, value in zip(stack, values, strict=True):
        assert value == pytest.approx(kernel.value(draw, grid(S, S)), abs=1e-6)
        assert np.linalg.eigvalsh(value).min() > -1e-9 * value.max()


@every_kernel
def test_every_parameter_has_a_role(kernel):
    kernel, _ = with_medians(kernel)
    assert list(kernel.roles()) == list(kernel.parameters())
    assert "other" not in kernel.roles().values() or isinstance(kernel, k.CustomKernel)


def test_roles_do_not_depend_on_the_names_of_predictors():
    kernel, _ = with_medians(k.RBF() + k.Constant(1.0), ["period", "sigma"])
    parameters = Parameters(kernel.parameters(), kernel.roles())
    assert parameters.with_role("lengthscale").tolist() == [True, True, False]
    assert not parameters.with_role("period").any()


def test_kernels_that_do_not_revert_have_their_textbook_form():
    s, t = np.abs(S), np.abs(T)
    pairs, least = Pairs.of_times(s, t), np.minimum(s, t)
    shape = least + np.exp(-s / 2) + np.exp(-t / 2) - 1 - np.exp(-np.abs(s - t) / 2)
    assert k.Brownian(origin=0.0).value([3.0], pairs) == pytest.approx(9 * least)
    assert k.IntegratedOU(origin=0.0).value([2.0, 3.0], pairs) == pytest.approx(36 * shape)


def test_linear_takes_several_predictors():
    kernel, theta = with_medians(k.Linear(origin=(1.0, 2.0)), "ab")
    x = np.column_stack([S, T])
    centred = theta[0] * (x - [1, 2])
    assert kernel.value(theta, grid(x, x)) == pytest.approx(centred @ centred.T)
    assert kernel.slope(theta, grid(x, x), 1)[0] == pytest.approx(theta[0] * centred[:, 1])
