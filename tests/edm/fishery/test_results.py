import numpy as np
import pandas as pd
import pytest
from edm.cases import STOCK, exact_fishery, slow_stock
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.base import sections


def test_msy_is_right_whatever_the_unit_of_catch():
    model = exact_fishery(y="index", catch="catch", time="time")
    tonnes, kilos = (model.fit(STOCK.assign(catch=STOCK["catch"] * unit)) for unit in (1, 1000))
    assert tonnes.catchability == pytest.approx(0.01, rel=0.05)
    assert tonnes.msy()["median"] == pytest.approx(6451, rel=0.1)
    assert kilos.msy()["median"] == pytest.approx(1000 * tonnes.msy()["median"], rel=1e-3)
    scenario = tonnes.harvest(0.5, 4, seed=1).set_index(["target", "step"])["mean"]
    assert_allclose(scenario["catch"], 0.5 * scenario["index"] / tonnes.catchability)


@pytest.mark.parametrize("seed", range(4))
def test_msy_of_a_slow_stock_that_can_collapse(seed):
    fit = exact_fishery(y="index", catch="catch", time="time").fit(slow_stock(seed))
    assert fit.msy()[["median", "harvest_rate"]].tolist() == pytest.approx([250, 0.36], rel=0.3)
    assert fit.forecast(3, drivers={"catch": 1e6}, seed=1)["median"].iloc[-1] < 1e-3


def test_yields_of_several_stocks_are_told_apart_from_their_total():
    small, large = slow_stock(0), slow_stock(1).eval("catch = 10 * catch")
    stocks = pd.concat([small.assign(stock="small"), large.assign(stock="large")])
    fit = exact_fishery(y="index", catch="catch", time="time", group="stock").fit(stocks)
    each = [fit.msy(group=name)["median"] for name in ("small", "large")]
    assert_allclose([*each, fit.msy()["median"]], [250, 2500, 2750], rtol=0.2)
    (finding,) = (section.finding for section in sections(fit) if section.name == "yields")
    assert all(words in finding for words in ("in small", "in large", "their total"))


def test_a_yield_that_the_data_do_not_determine_is_refused():
    bare = exact_fishery(y="index", catch="catch", time="time", transform=None, linear_prior=None)
    with pytest.raises(hg.DataError, match="do not determine"):
        bare.fit(slow_stock(0)).msy()


def test_a_harvest_fills_only_the_catches_that_are_still_open():
    stocks = pd.concat([slow_stock(seed).assign(stock=seed) for seed in (0, 1)], ignore_index=True)
    model = exact_fishery(y="index", catch="catch", time="time", group="stock", catchability=0.01)
    last = stocks.index[-1]
    opened, caught = stocks.copy(), stocks.copy()
    opened.loc[last, "catch"], caught.loc[last, "catch"] = np.nan, 30 * stocks["index"][last]
    futures = [model.fit(table).harvest(0.3, 3, seed=1)["median"] for table in (opened, caught)]
    assert_allclose(*futures, rtol=1e-6)


def test_msy_passes_over_rates_that_risk_a_collapse(monkeypatch):
    fit = exact_fishery(y="index", catch="catch", time="time").fit(slow_stock(0))
    table = fit.yields()
    best = table["median"].idxmax()
    table.loc[best:, "lower"] = 0
    monkeypatch.setattr(type(fit), "yields", lambda *_, **__: table)
    assert fit.msy(seed=1)["harvest_rate"] == table["harvest_rate"][best - 1]
