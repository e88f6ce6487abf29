import numpy as np
import pytest
from matplotlib.figure import Figure

import hiergp as hg


def wide(draws):
    return draws["value"].to_numpy().reshape(draws["draw"].nunique(), -1)


def test_draws_agree_with_the_tables(trial_fit):
    draws = trial_fit.draws([30, 90], count=3000, seed=1)
    assert list(draws) == ["draw", "arm", "time", "value"]
    assert draws.equals(trial_fit.draws([30, 90], count=3000, seed=1))
    values, curves = wide(draws), trial_fit.population([30, 90])
    assert values.shape == (3000, 4)
    assert values.mean(axis=0) == pytest.approx(curves["mean"], rel=0.01)
    assert values.std(axis=0) == pytest.approx(curves["sd"], rel=0.1)
    ratio = trial_fit.contrast("treated", "control", [30, 90])
    assert (values[:, 2:] / values[:, :2]).std(axis=0) == pytest.approx(ratio["sd"], rel=0.1)


def test_many_curves_drawn_in_batches_depend_on_each_other_as_few_do(model):
    data = hg.simulate.tumours(60, 5, arms={"a": 1, "b": 0.7}, seed=2)
    fit = model(arm="arm", covariates="age").fit(data.eval("age = patient % 7"), method="map")
    at_once, batched = (
        np.log(fit.draws(times, True, 3000).query("time == 150")["value"])
        .to_numpy()
        .reshape(-1, 60)
        for times in ([150], np.linspace(60, 150, 10))
    )
    assert batched.mean(axis=0) == pytest.approx(at_once.mean(axis=0), abs=0.1)
    for weights in (np.ones(60), np.resize([1, -1], 60), np.eye(60)[0]):
        assert (batched @ weights).std() == pytest.approx((at_once @ weights).std(), rel=0.07)
    assert at_once.sum(axis=1).var() > 5 * at_once.var(axis=0).sum()


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.replicates(10**9),
        lambda fit: fit.prior_replicates(10**9),
        lambda fit: fit.predictive_check(count=10**9),
        lambda fit: fit.draws(count=10**9),
        lambda fit: fit.draws(np.arange(10**4), count=1),
        lambda fit: fit.efficacy(at=np.arange(1, 10**4)),
        lambda fit: fit.share_crossed(np.arange(10**5)),
    ],
)
def test_work_past_a_limit_is_refused(random_walk_fit, ask):
    with pytest.raises((hg.DataError, hg.SettingError), match="the limit is"):
        ask(random_walk_fit)


def test_a_patients_lesions_are_drawn_together(model):
    data = hg.simulate.tumours(90, 4, seed=0).eval("lesion = patient % 3\npatient = patient // 3")
    data["volume"] *= np.exp(np.sin(data["patient"]) * data["time"] / 50)
    fit = model(group=["patient", "lesion"], within="patient").fit(data, method="map")

    def sd_of_totals(times):
        draws = fit.draws(times, True, 1000).query("time == 200")
        totals = np.log(draws["value"]).groupby([draws["patient"], draws["draw"]]).sum()
        return totals.groupby("patient").std().mean()

    assert sd_of_totals(np.linspace(0, 200, 7)) == pytest.approx(sd_of_totals([200]), rel=0.05)
    assert list(fit.draws([5], count=2, within="patient")) == ["draw", "patient", "time", "value"]
    assert fit.plot("population", Figure().add_subplot(), within="patient").axes[0].has_data()
