from trajectories.cohorts import chance_of_regrowth, fit_mice, mice, relative

from hiergp.base import overview


def test_a_shared_baseline_is_no_proof_of_no_noise():
    fit = fit_mice(relative(mice(0.05, -0.05)))
    assert chance_of_regrowth(fit).mean() < 0.15
    assert not overview(fit).cautions
