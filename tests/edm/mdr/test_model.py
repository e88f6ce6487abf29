"""MDR S-map against true Jacobians and plain formulas."""

import pandas as pd
import pytest
from edm.mdr.cases import NAMES, first_fit, fitted, local_rows, reference
from numpy.testing import assert_allclose

import hiergp as hg


@pytest.mark.parametrize(("name", "least"), [("ricker5", 0.875), ("ricker20", 0.78)])
def test_it_recovers_who_affects_whom(name, least):
    table = reference(f"{name}_series.csv")
    truth = reference(f"{name}_jacobian.csv.gz" if name == "ricker20" else f"{name}_jacobian.csv")
    slopes = hg.MDRSMap(y=list(table.columns[1:]), time="time").fit(table, seed=7).jacobian()
    both = slopes.merge(truth.assign(time=truth["time"] + 1)).query("target != source")
    assert len(slopes) == len(truth)
    assert both["mean"].corr(both["value"]) > least


@pytest.mark.parametrize("t", [0, 1, 50])
def test_a_local_fit_is_a_weighted_standardised_elastic_net(network, t):
    fit = fitted(network)
    _, slopes, intercept = first_fit(local_rows(fit, network, t))
    assert_allclose(fit.jacobian()["mean"].to_numpy().reshape(-1, 5)[t], slopes, atol=1e-8)
    assert_allclose(fit.fitted()["mean"][t + 1], intercept + network[NAMES].iloc[t] @ slopes)


def test_a_fit_without_a_seed_states_the_one_that_repeats_it(network):
    model = hg.MDRSMap(y="x1", x=NAMES, time="time", E=4, views=20)
    fit = model.fit(network)
    pd.testing.assert_frame_equal(fit.views(), model.fit(network, **fit._fit_arguments()).views())
