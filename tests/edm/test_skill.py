import numpy as np
import pandas as pd
import pytest

import hiergp as hg
from hiergp.edm.report import skill_sections
from hiergp.edm.skill import skill_caution, skill_finding


def held_out(rng, model_sd, rows=20):
    """The last value errs with sd 1, and the other baselines by more."""
    observed = rng.normal(0, 5, rows)
    sds = {"mean": model_sd, "baseline_persistence": 1, "baseline_mean": 5, "baseline_linear": 4}
    held = pd.DataFrame({name: rng.normal(observed, sd) for name, sd in sds.items()})
    return held.assign(observed=observed, lower=-np.inf, upper=np.inf)


@pytest.mark.parametrize(
    ("model_sd", "words", "least"),
    [(1, "neither", 0.8), (0.4, "better than every", 0.9), (2.5, "predicts worse", 0.9)],
)
def test_the_verdict_on_skill_is_a_test(model_sd, words, least):
    rng = np.random.default_rng(0)
    tables = [held_out(rng, model_sd) for _ in range(50)]
    assert np.mean([words in skill_finding(hg.score(t), t) for t in tables]) >= least


def test_one_large_error_does_not_decide_the_verdict():
    held = held_out(np.random.default_rng(0), 1)
    held.loc[0, "mean"] += 8
    finding = skill_finding(hg.score(held), held)
    assert "neither" in finding
    assert "could be chance" in finding
    assert skill_caution(hg.score(held), held) is None


def test_the_report_of_many_series_refits_once():
    site, year = np.indices((41, 12)).reshape(2, -1)
    data = pd.DataFrame({"site": site, "year": year, "n": np.sin(site + year)})
    fit = hg.Simplex(y="n", time="year", group="site", E=1).fit(data)
    sections = {section.name: section for section in skill_sections(fit)}
    assert sections["validation"].table.equals(fit.cross_validate(folds=1))
    assert "by a model fitted" in sections["skill"].caption
