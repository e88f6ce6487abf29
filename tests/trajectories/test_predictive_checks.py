import numpy as np
import pytest
from trajectories.cohorts import holds


def test_replicates_follow_the_data_and_keep_the_spread_between_individuals(trial_fit, trial):
    observed = np.log(trial[0]["volume"].to_numpy()).reshape(24, 11)
    same, new, prior = (
        np.log(table["volume"].to_numpy()).reshape(-1, 24, 11)
        for table in (
            trial_fit.replicates(60),
            trial_fit.replicates(60, new=True),
            trial_fit.prior_replicates(60),
        )
    )
    assert np.abs(np.median(same, axis=0) - observed).mean() < 0.08
    assert np.abs(np.median(new, axis=0) - observed).mean() > 0.15
    assert new.std(axis=1).mean() == pytest.approx(observed.std(axis=0).mean(), rel=0.2)
    assert prior.mean(axis=(1, 2)).std() > 5 * new.mean(axis=(1, 2)).std()
    check = trial_fit.predictive_check()
    assert holds(check, check["observed"]).mean() > 0.85


def test_a_large_cohort_is_checked_on_a_sample(trial_fit, monkeypatch):
    monkeypatch.setattr("hiergp.trajectories.observations._SAMPLE_ROWS", 150)
    table = trial_fit.predictive_check(count=40)
    assert holds(table, table["observed"]).mean() > 0.8
