import numpy as np
import pandas as pd
import pytest

import hiergp as hg

DATA = hg.simulate.ricker(90)
KEYS = {"y": "abundance", "time": "time"}


def test_models_are_ranked_on_the_rows_that_all_predict():
    gappy = DATA.drop(75)
    short, long = hg.GPEDM(**KEYS, E=1).fit(gappy), hg.Simplex(**KEYS, E=4).fit(gappy[::-1])
    ranks = hg.compare(long, short)
    assert list(ranks.index[:3]) == ["GPEDM", "Simplex", "persistence (baseline)"]
    assert set(ranks["n"]) == {long.cross_validate()["mean"].count()}
    assert ranks.loc["Simplex", "crps_gap"] == pytest.approx(ranks["crps"].diff()["Simplex"])


def test_specifications_names_and_options():
    models = {"one lag": hg.GPEDM(**KEYS, E=1), "far lag": hg.GPEDM(**KEYS, E=1, horizon=9)}
    ranks = hg.compare(models, table=DATA, scheme="loo")
    assert list(ranks.index[:2]) == list(models)
    assert ranks["n"].iloc[0] == 81
    assert list(ranks["steps_ahead"][:3]) == [1, 9, 1]


def test_groups_get_no_credit_for_their_levels():
    rng = np.random.default_rng(0)
    sites = pd.concat(DATA.assign(site=k, abundance=rng.normal(20 * k, 1, 90)) for k in range(3))
    ranks = hg.compare(hg.Simplex(**KEYS, group="site", E=1), table=sites)
    assert ranks.loc["Simplex", "r2"] > 0.9 > 0.1 > ranks.loc["Simplex", "r2_centred"]


def test_fits_to_different_data_are_refused():
    model = hg.Simplex(**KEYS, E=1)
    with pytest.raises(hg.DataError, match="same response of the same table"):
        hg.compare([model.fit(DATA), model.fit(hg.simulate.ricker(90, seed=1))])


def test_scores_by_hand():
    table = pd.DataFrame(
        {"observed": [1, 2, 3, np.nan], "mean": [1, 2, 5, 0], "median": [1, 3, 3, 0]}
    )
    table = table.assign(lower=table["mean"] - 1, upper=table["mean"] + 1, baseline_two=2)
    scores = hg.score(table)
    assert list(scores.loc["model", ["n", "r2", "mae", "coverage"]]) == pytest.approx(
        [3, -1, 1 / 3, 2 / 3]
    )
    assert scores.loc["two", "r2"] == 0
