import numpy as np

from hiergp.inference.posterior import Posterior


def test_bad_chains_are_reported_with_a_remedy():
    values = np.random.default_rng(0).normal(size=(4, 100, 1)) + np.arange(4)[:, None, None]
    cautions = Posterior(("a",), values, "nuts", np.eye(4, 100, dtype=bool)).cautions()
    for caution, word in zip(cautions, ["R-hat", "effective", "target_accept"], strict=True):
        assert word in caution


def test_names_with_slashes_export_and_stay_distinct():
    values = np.random.default_rng(0).normal(size=(2, 20, 2))
    exported = Posterior(("length[N mg/L]", "length[N mg_L]"), values, "nuts").to_arviz().posterior
    assert np.array_equal(np.stack(list(exported.data_vars.values()), axis=-1), values)
