import re
from pathlib import Path

import numpy as np
from trajectories.cohorts import TWO_ARMS

import hiergp as hg
from hiergp.means import Custom
from hiergp.priors import LogNormal

PAGES = ("api", "trajectories", "questions", "cohorts")


def bowl(t, low):
    return low + (t - 30) ** 2 / 40


def test_own_parameters_have_intervals_at_a_mode_too(model):
    table = model(vary="sigma").fit(TWO_ARMS, method="map").individual_parameters()
    assert (table["lower"] < table["median"]).all()
    assert table["median"].between(0.5, 2).all()


def test_a_saved_fit_answers_exactly_the_same(model, trial, tmp_path):
    data = trial[0].assign(site=lambda d: np.where(d["patient"] < 9, "x", "y"))
    mean = Custom(bowl, low=LogNormal(30, 1))
    fit = model(arm="arm", covariates="site", mean=mean, detection_limit=15).fit(data, method="map")
    loaded = hg.load(fit.save(tmp_path / "fit.hiergp"), mean=bowl)
    visits = data.assign(time=data["time"] + 7)
    assert loaded.predict(visits).equals(fit.predict(visits))
    assert loaded.nadir().equals(fit.nadir())
    assert repr(loaded) == repr(fit)


def test_a_saved_posterior_answers_exactly_the_same(trial_fit, tmp_path):
    loaded = hg.load(trial_fit.save(tmp_path / "fit.hiergp"))
    assert loaded.fitted().equals(trial_fit.fitted())
    assert loaded.summary().equals(trial_fit.summary())


def test_a_fit_shows_only_names_that_the_manual_gives(trial_fit):
    docs = Path(__file__).parents[2] / "docs"
    manual = "".join((docs / f"{page}.md").read_text() for page in PAGES)
    shown = {name for name in dir(trial_fit) if not name.startswith("_")} - {"model"}
    assert {name for name in shown if not re.search(rf"[`.]{name}\b", manual)} == set()
