"""Write a saved fit of every kind, and what it predicts, for the tests of the current format.

Files of a released format must stay as they are: they stand for those that users have saved.
"""

import json
import runpy
import warnings
from pathlib import Path

import numpy as np

import hiergp as hg
from hiergp._utils.records import Record
from hiergp.io.saved.records import saved_fields
from hiergp.io.saved.upgrades import FORMAT

TESTS = Path(__file__).resolve().parents[1] / "tests"
EXAMPLES = runpy.run_path(str(TESTS / "examples.py"))["EXAMPLES"]
FEW_DRAWS = {"chains": 2, "draws": 100}  # for a small file
MODE = {"method": "map"}


def cohorts():
    def model(**settings):
        return hg.TrajectoryGP(y="volume", time="time", group="patient", arm="arm", **settings)

    mice = hg.simulate.tumours(12, 7, irregular=True, arms={"control": 1, "treated": 0.6})
    mice = mice.assign(cage=(mice["patient"] - 1) // 2, age=mice["patient"] % 5)
    mistyped = mice.assign(volume=mice["volume"] * np.where(mice.index == 10, 10, 1))
    yield "levels", model(within="cage", covariates="age"), mice, MODE
    yield "outlier", model(), mistyped, MODE
    yield "volatility", model(vary="volatility"), mice.round({"volume": -1}), MODE
    yield "vary", model(vary="sigma"), mice, MODE
    yield "mean", model(mean=hg.means.TwoCompartment()), mice, MODE
    limits = {"detection_limit": 25, "upper_limit": 110}
    yield "censored", model(**limits), mice.assign(volume=mice["volume"].clip(25, 110)), MODE


def surveys():
    def model(**settings):
        return hg.GPEDM(y="abundance", time="time", **settings)

    noisy = hg.simulate.ricker(50, observation_noise=0.25).drop(index=[30, 31])
    counts = np.random.default_rng(0).poisson(6 * noisy["abundance"])
    wild = noisy.assign(abundance=noisy["abundance"] * np.where(noisy.index == 20, 1000, 1))
    lakes = hg.simulate.theta_logistic(30, observation_noise=0.15)
    web = hg.simulate.ricker_network(3, 50, observation_noise=0.15)
    exact = {"observation_noise": 0}
    yield "error", model(), noisy, {}
    yield "counts", model(effort="hauls"), noisy.assign(abundance=counts, hauls=2), {}
    yield "wild", model(), wild, {}
    yield "sites", model(group="population", scaling="local"), lakes, {}
    yield "network", hg.GPEDM(y=["x1", "x2", "x3"], time="time"), web, {}
    yield "exact", model(**exact, E=2, transform="growth", linear_prior="global"), noisy, {}
    yield "blend", model(**exact, season=4, blend=0.5), noisy, {}
    yield "pairwise", model(group="population", E=1, rho="pairwise"), lakes, {}
    yield "sampled", model(**exact, E=1), noisy, {"method": "auto"} | FEW_DRAWS
    yield "inducing", model(**exact, E=2), noisy, {"solver": "inducing", "inducing": 12}
    yield "visits", model(E=2, variable_step=True, augment=True), noisy, {}


def fisheries():
    stock = hg.simulate.ricker_harvest(35, r=0.8, harvest=(0.01, 0.5), observation_noise=0.15)
    columns = {"y": "index", "catch": "catch", "time": "time"}
    for name, noise in (("error", "auto"), ("exact", 0)):
        yield name, hg.Fishery(**columns, observation_noise=noise), stock, {}


def fits():
    """Each fit's name, model, table and options."""
    for name, (table, settings) in EXAMPLES.items():
        options = FEW_DRAWS if name == "TrajectoryGP" else {}
        yield name, getattr(hg, name)(**settings), table(), options
    for name, model, table, options in (*cohorts(), *surveys(), *fisheries()):
        yield f"{type(model).__name__}-{name}", model, table, options


warnings.simplefilter("ignore", hg.FitWarning)
folder = TESTS / "io" / "saved" / f"format{FORMAT}"
folder.mkdir()  # fails if this format has its files already

for name, model, table, options in fits():
    fit, rows = model.fit(table, seed=1, **options), table.head(6)
    fit.save(folder / f"{name}.hiergp")
    predicted = fit.predict(rows)[["mean", "lower", "upper"]].dropna()
    expected = {"rows": rows.to_dict("list"), "predicted": predicted.to_dict("list")}
    (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")

# Every record's fields, for the parts that no small fit happens to contain.
for name in hg.__all__:
    getattr(hg, name)  # importing a class registers its tag
tags = {tag: list(saved_fields(kind)) for tag, kind in sorted(Record._classes_by_tag.items())}
lines = ",\n".join(f"{json.dumps(tag)}: {json.dumps(own)}" for tag, own in tags.items())
(folder / "records.json").write_text(f"{{\n{lines}\n}}\n")
