"""A user's kernel gives what the built-in kernel with the same formula gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.kernels import RBF, CustomKernel, Kernel, Matern12, Matern32
from hiergp.priors import HalfNormal

ROLES = {"length": "lengthscale", "sigma": "amplitude"}
CURVE = hg.simulate.trend(40, seed=1)
COHORT = {"y": "volume", "time": "time", "group": "patient", "transform": "log"}


def matern32(s, t, length, sigma):
    r = np.sqrt(3) * np.abs(s - t) / length
    return sigma**2 * (1 + r) * np.exp(-r)


def matern12(s, t, length, sigma):
    return sigma**2 * np.exp(-np.abs(s - t) / length)


SMOOTH = CustomKernel(matern32, smooth=True, roles=ROLES, length=None, sigma=None)
ROUGH = CustomKernel(matern12, roles=ROLES, length=None, sigma=None)


def test_a_smooth_kernel_fits_predicts_and_reports_in_a_regression(tmp_path):
    ours, built_in = (hg.GPRegression("y", "x", k).fit(CURVE) for k in (SMOOTH, Matern32()))
    assert_allclose(ours.params, built_in.params, rtol=1e-5)
    assert_allclose(ours.predict([1.5, 30]), built_in.predict([1.5, 30]), rtol=1e-5)
    assert_allclose(ours.slope(), built_in.slope(), rtol=1e-2, atol=1e-3)
    assert "The slope" in ours.report(tmp_path / "report.html").read_text(encoding="utf-8")


class SubclassWithoutSlope(Kernel):
    def parameters(self):
        return {}

    def value_and_gradient(self, theta, pairs):
        return matern12(*pairs.times, 3.0, 1.0), []


@pytest.mark.parametrize("kernel", [ROUGH, SubclassWithoutSlope()], ids=["function", "subclass"])
def test_a_kernel_without_a_slope_reports_without_one(tmp_path, kernel):
    fit = hg.GPRegression("y", "x", kernel).fit(CURVE)
    assert "The slope" not in fit.report(tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(hg.SettingError, match="slope"):
        fit.slope()


@pytest.mark.parametrize("vary", [(), "length"])
def test_a_kernel_fits_predicts_and_reports_in_a_cohort(tmp_path, vary):
    table = hg.simulate.tumours(6, 6, seed=1)
    ours, built_in = (
        hg.TrajectoryGP(**COHORT, population=population, individual=individual, vary=vary).fit(
            table, method="map"
        )
        for population, individual in ((SMOOTH, ROUGH), (Matern32(), Matern12()))
    )
    assert_allclose(ours.predict(table)["median"], built_in.predict(table)["median"], rtol=1e-2)
    if not vary:
        assert "matern32" in ours.report(tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_kernel_needs_no_parameters_on_inducing_points():
    kernel = CustomKernel(lambda s, t: matern32(s, t, 3.0, 1.0))
    ours, built_in = (
        hg.GPRegression("y", "x", k).fit(CURVE, solver="inducing") for k in (kernel, Matern32(3, 1))
    )
    assert ours.params["noise"] == pytest.approx(built_in.params["noise"], rel=0.02)


def test_several_predictors_come_along_the_first_axis():
    def isotropic(s, t, length):
        return np.exp(-((s - t) ** 2).sum(axis=0) / (2 * length**2))

    table = CURVE.assign(z=np.random.default_rng(0).uniform(0, 5, len(CURVE)))
    ours, built_in = (
        hg.GPRegression("y", ["x", "z"], kernel).fit(table).slope()[["mean", "sd"]]
        for kernel in (CustomKernel(isotropic, smooth=True, length=2), RBF(2, 1))
    )
    assert_allclose(ours, built_in, rtol=1e-3, atol=1e-5)
    with pytest.raises(hg.SettingError, match="several predictors"):
        hg.GPRegression("y", ["x", "z"], SMOOTH).fit(table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": 1}, "sigma"),
        ({"length": 1, "sigma": None}, "sigma needs a prior"),
        ({"length": 1, "sigma": HalfNormal(1), "roles": {"length": "width"}}, "lengthscale"),
        ({"length": 1, "sigma": 1, "roles": {"size": "amplitude"}}, "size"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(hg.SettingError, match=message):
        hg.covariance(CustomKernel(matern12, **arguments), [0, 1])
