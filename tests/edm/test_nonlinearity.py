"""The test of nonlinearity. Its error rates are measured at length in the benchmarks."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from edm.smap.cases import KEYS, living, sites
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.stats import f

import hiergp as hg
from hiergp.base import overview
from hiergp.edm.model import Embedding
from hiergp.edm.nonlinearity import _f_test, nonlinearity_table

SEASON = np.sin(2 * np.pi * np.arange(60) / 12)


def linear(rng, slope=0.7):
    return lfilter([1], [1, -slope], rng.normal(size=80))[20:]


def ricker(rng, **options):
    return hg.simulate.ricker(50, seed=int(rng.integers(10**6)), **options)["abundance"]


def share_nonlinear(simulate, count):
    rng, embedding = np.random.default_rng(0), Embedding(E=2, keep_outliers=True, **KEYS)
    models = [SimpleNamespace(target="y", lags=embedding._lags())]
    panels = (embedding._training_data(sites(*simulate(rng))).panel for _ in range(count))
    return np.mean([nonlinearity_table(x, models, None, 0.05)["supported"] for x in panels])


@pytest.mark.parametrize(
    "simulate",
    [
        lambda rng: [linear(rng, 0.9) + rng.normal(size=60)],
        lambda rng: [np.exp(linear(rng) + 0.5 * rng.normal(size=60))],
        lambda rng: [np.where(rng.random(60) < 0.15, np.nan, np.exp(linear(rng) / 2 + 2 * SEASON))],
        lambda rng: [10**i * np.exp(linear(rng, slope)) for i, slope in enumerate([-0.5, 0.9])],
    ],
    ids=["measurement error", "log-linear", "season and gaps", "unlike sites"],
)
def test_linear_series_are_seldom_called_nonlinear(simulate):
    assert share_nonlinear(simulate, 40) <= 0.1


def test_a_noisy_ricker_map_is_found():
    assert share_nonlinear(lambda rng: [ricker(rng, observation_noise=0.2)], 20) >= 0.9


def test_the_f_test_is_the_smaller_of_the_classical_and_the_sandwich_test():
    rng = np.random.default_rng(0)
    design = np.linalg.qr(rng.normal(size=(40, 5)))[0]
    y = rng.normal(size=40) * np.exp(6 * design[:, 4]) + 4 * design[:, 3]
    null, hat = design[:, :3] @ design[:, :3].T, design @ design.T
    residuals, effects = y - hat @ y, (design.T @ y)[3:]
    covariance = (design.T * residuals**2 / (1 - np.diag(hat)) @ design)[3:, 3:]
    classical = effects @ effects / (residuals @ residuals / 35)
    statistic = min(classical, effects @ np.linalg.inv(covariance) @ effects) / 2
    assert_allclose(_f_test(y - null @ y, np.diag(null), design[:, 3:])[1], f.sf(statistic, 2, 35))


@pytest.mark.parametrize("kind", [hg.GPEDM, hg.SMap, hg.Simplex])
def test_each_response_gets_a_row(kind):
    table = pd.DataFrame({"t": range(60), "a": living(), "b": linear(np.random.default_rng(0))})
    result = kind(y=["a", "b"], time="t", E=1).fit(table).nonlinearity()
    assert result["supported"].to_dict() == {"a": True, "b": False}
    assert result.loc["a", "predictor"] == "a_1"


def test_a_curved_effect_of_a_driver_is_named():
    rng = np.random.default_rng(0)
    heat = rng.normal(size=80)
    table = {"t": range(80), "heat": heat, "y": rng.normal(size=80) - 2 * heat**2}
    result = hg.SMap(y="y", x={"y": [1], "heat": [0]}, time="t").fit(table).nonlinearity()
    assert result.loc["y", ["predictor", "supported"]].tolist() == ["heat_0", True]


@pytest.mark.parametrize(
    ("series", "finding"),
    [
        ([living(), 100 * living(1), np.ones(60)], "are nonlinear"),
        ([1.1 ** np.arange(40)], "not ruled out"),
        ([np.sin(np.arange(60))], "not ruled out"),
        ([living()[:10]], "Too few rows"),
    ],
)
def test_the_findings_follow_the_test(series, finding):
    assert finding in overview(hg.SMap(**KEYS).fit(sites(*series))).findings[0]


def test_with_variable_steps_the_usual_interval_is_tested():
    visits = hg.simulate.ricker(90).sample(60, random_state=0)
    fit = hg.GPEDM(y="abundance", time="time", variable_step=True, E=1).fit(visits)
    assert fit.nonlinearity()["supported"].item()
