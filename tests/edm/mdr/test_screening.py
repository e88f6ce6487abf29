"""E and the screening of drivers, against the authors' results."""

import numpy as np
from edm.mdr.cases import reference, scorer_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kendalltau

from hiergp.data.lags import Lag
from hiergp.edm.mdr.screening import embedding_dimension, mann_kendall_p, screen


def test_dimensions_screening_and_view_skill_are_the_authors():
    table = reference("chang_rbh_series.csv.gz")[:98]
    scorer, names = scorer_of(table), list(table.columns[1:])
    dimensions = [embedding_dimension(scorer, name)[0] for name in names]
    assert_array_equal(dimensions, reference("chang_rbh_authors_tuning.csv")["E"])
    theirs = reference("chang_rbh_authors_ccm.csv.gz").set_index(["target", "source"])
    for target in names[::8]:
        ours, expected = screen(scorer, target, names), theirs.loc[target].loc[names]
        assert_allclose(ours["rho"], expected["rho"], atol=2e-5)
        assert np.mean(ours["accepted"] == expected["significant"]) > 0.95
    for view in reference("chang_rbh_authors_views.csv.gz")[::500].itertuples():
        lags = [Lag(part.split(":")[0], int(part.split(":")[1])) for part in view.view.split()]
        skill = scorer.skill(scorer.values(lags), scorer.future(view.target))[1]
        assert_allclose(skill, view.rho, atol=1e-6)


def test_the_trend_test_is_kendalls():
    curves = np.round(np.random.default_rng(0).normal(size=(9, 60)) + np.linspace(0, 1, 60))
    expected = [kendalltau(range(60), curve, method="asymptotic").pvalue for curve in curves]
    assert_allclose(mann_kendall_p(curves), expected, rtol=0.05, atol=1e-4)
    assert (mann_kendall_p(-curves) == 1).all()
