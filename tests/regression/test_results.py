import pytest

import hiergp as hg


@pytest.mark.parametrize("name", ["observed", "mean", "crps"])
def test_a_predictor_named_like_a_result_column_is_kept(name):
    table = hg.simulate.trend(25, seed=1).rename(columns={"x": name})
    fit = hg.GPRegression(y="y", x=name).fit(table)
    for result in (fit.fitted(), fit.cross_validate()):
        assert result.get(f"{name}_", result[name]).tolist() == table[name].tolist()
        assert result["observed"].tolist() == table["y"].tolist()


def test_too_many_restarts_are_refused():
    with pytest.raises(hg.SettingError, match="the limit is 1,000"):
        hg.GPRegression(y="y", x="x").fit(hg.simulate.trend(25), restarts=10**9)
