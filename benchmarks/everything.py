"""Every public call and command, at a usual size and at ten times that.

python benchmarks/everything.py [PART ...] prints wall seconds on all cores. Each call runs once,
after a pass over a tiny input that loads the libraries and the compiled code.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from timing import seconds, show

import hiergp as hg
from hiergp.kernels import Matern32
from hiergp.means import TwoCompartment
from hiergp.plots.base import offscreen

FOLDER = tempfile.TemporaryDirectory()
SCRATCH = Path(FOLDER.name)
SEED = 77


def drawn(plot):
    with offscreen():
        plot().savefig(SCRATCH / "figure.png")


def common(fit):
    """What every fit can do."""
    yield "print", lambda: repr(fit)
    yield "fitted", fit.fitted
    yield "plot", partial(drawn, fit.plot)
    yield "report", lambda: fit.report(SCRATCH / "report.html")
    yield "save", lambda: fit.save(SCRATCH / "fit.hiergp")
    yield "load", lambda: hg.load(SCRATCH / "fit.hiergp")


def cohort_table(size):
    arms = {"control": 1, "treated": 0.6}
    return hg.simulate.tumours(size, 8, irregular=True, arms=arms, seed=SEED)


def cohorts(size):
    table = yield "simulate", lambda: cohort_table(size)
    model = hg.TrajectoryGP(y="volume", time="time", group="patient", arm="arm")
    yield "fit, mode", lambda: model.fit(table, method="map")
    fit = yield "fit", lambda: model.fit(table, seed=1)
    new = table[:8].assign(patient=-1)
    yield "summary", fit.summary
    yield "predict", lambda: fit.predict(table.assign(time=table["time"] + 9))
    yield "predict, given", lambda: fit.predict(new[6:], given=new[:6])
    yield "contrast", lambda: fit.contrast("treated", "control")
    for name in ("population", "slope", "nadir", "regrowth", "replicates", "predictive_check"):
        yield name, getattr(fit, name)
    yield "nadir of everyone", lambda: fit.nadir(individuals=True)
    yield "crossing", lambda: fit.crossing([120], above_nadir=0.2, individuals=True)
    for name in ("efficacy", "responses", "response_rates", "draws", "backtest"):
        yield name, getattr(fit, name)
    yield "share_crossed", lambda: fit.share_crossed([120], above_nadir=0.2)
    yield "backtest from a landmark", lambda: fit.backtest(landmark=60)
    for kind in ("waterfall", "spider"):
        yield f"plot, {kind}", partial(drawn, partial(fit.plot, kind))
    yield from common(fit)


def designs(size):
    """The settings that change the solver or the sampler."""
    arms = {"control": 1, "a": 0.7, "b": 0.7, "a + b": 0.4}
    table = hg.simulate.tumours(size, 8, arms=arms, seed=SEED)
    table["cage"] = table["patient"] // 4
    model = partial(hg.TrajectoryGP, y="volume", time="time", group="patient", arm="arm")
    fit = yield "fit, four arms", lambda: model().fit(table, seed=1)
    yield "synergy", lambda: fit.synergy("a + b", "a", "b")
    yield "fit, within cages", lambda: model(within="cage").fit(table, seed=1)
    yield "fit, vary sigma", lambda: model(vary="sigma").fit(table, seed=1)
    limit = table["volume"].quantile(0.15)
    censored = table.assign(volume=table["volume"].clip(limit))
    yield "fit, 15% censored", lambda: model(detection_limit=limit).fit(censored, seed=1)
    fit = yield "fit, parametric mean", lambda: model(mean=TwoCompartment()).fit(table, seed=1)
    yield "arm_parameters", fit.arm_parameters


def lag_model(model, table):
    fit = yield "fit", lambda: model.fit(table[:-20], seed=1)
    yield "predict", lambda: fit.predict(table[-20:])
    yield "cross_validate", fit.cross_validate
    yield "leave-one-out", lambda: fit.cross_validate("loo")
    yield "forecast", lambda: fit.forecast(10, seed=1)
    yield "draws", lambda: fit.draws(10, seed=1)
    if isinstance(model, (hg.GPEDM, hg.SMap)):
        yield "nonlinearity", fit.nonlinearity
    if not isinstance(model, hg.Simplex):
        yield "jacobian", fit.jacobian
    yield from common(fit)
    return fit


def gpedm(size):
    table = yield "simulate", lambda: hg.simulate.hastings_powell(size, seed=SEED)
    yield "lags", lambda: hg.lags(table, "Y", time="time", E=5)
    yield "suggest_tau", lambda: hg.suggest_tau(table, "Y", time="time")
    yield "fit, lags given", lambda: hg.GPEDM(y="Y", time="time", E=3, transform=None).fit(table)
    fit = yield from lag_model(hg.GPEDM(y="Y", time="time", tau=3), table)
    yield "conditional", lambda: fit.conditional("Y_3")
    yield "lyapunov", fit.lyapunov
    yield "stability", fit.stability


def survey(size):
    table = hg.simulate.ricker(size, observation_noise=0.2, seed=SEED)
    table = table.sample(frac=0.85, random_state=SEED).sort_index()
    model = hg.GPEDM(y="abundance", time="time")
    counts = table.assign(abundance=np.random.default_rng(SEED).poisson(5 * table["abundance"]))
    yield "fit, counts", lambda: model.fit(counts)
    fit = yield from lag_model(model, table)
    for name in ("states", "lyapunov", "stability"):
        yield name, getattr(fit, name)


def community(size):
    table = hg.simulate.ricker_network(6, size, seed=SEED)
    yield from lag_model(hg.GPEDM(y=list(table.columns[1:]), time="time"), table)


def fishery(size):
    table, model = hg.simulate.ricker_harvest(size, seed=SEED), hg.Fishery
    fit = yield "fit", lambda: model(y="index", catch="catch", time="time").fit(table)
    for name in ("msy", "status", "yields", "cross_validate"):
        yield name, getattr(fit, name)
    yield "harvest", lambda: fit.harvest(0.5, seed=1)
    yield from common(fit)


def neighbours(kind, size):
    table = hg.simulate.hastings_powell(size, seed=SEED)
    yield from lag_model(kind(y="Y", time="time", tau=3), table)


def mdr(size):
    table = hg.simulate.ricker_network(4, size, seed=SEED)
    yield from lag_model(hg.MDRSMap(y=list(table.columns[1:]), time="time"), table)


def across_models(size):
    table = hg.simulate.ricker_network(3, size, seed=SEED)
    yield "ccm", lambda: hg.ccm(table, ["x1", "x2", "x3"], time="time", seed=1)
    fits = [kind(y="x1", time="time", E=2).fit(table) for kind in (hg.GPEDM, hg.SMap)]
    held = fits[0].cross_validate("loo")
    yield "compare", lambda: hg.compare(fits)
    yield "score", lambda: hg.score(held)


def regression(size):
    table = hg.simulate.trend(size, seed=SEED)
    fit = yield "fit", lambda: hg.GPRegression("y", "x", Matern32(), "linear").fit(table)
    yield "slope", fit.slope
    yield "cross_validate", fit.cross_validate
    yield "prior_draws", lambda: hg.prior_draws(Matern32(1, 1), np.arange(size / 2))
    yield from common(fit)


def reading(size):
    table = cohort_table(size // 8)
    table.to_csv(SCRATCH / "t.csv", index=False)
    table.to_csv(SCRATCH / "semicolons.csv", index=False, sep=";", decimal=",")
    table.to_parquet(SCRATCH / "t.parquet")
    table.to_excel(SCRATCH / "t.xlsx", index=False)
    for name in ("t.csv", "semicolons.csv", "t.parquet", "t.xlsx"):
        yield f"read_table, {name}", partial(hg.read_table, SCRATCH / name)
    regular = hg.simulate.tumours(size // 8, 8, days=70, seed=SEED)
    wide = regular.pivot(index="patient", columns="time", values="volume")
    wide.rename(columns=lambda day: f"Day {day:g}").to_csv(SCRATCH / "wide.csv")
    yield (
        "read_table, wide",
        lambda: hg.read_table(SCRATCH / "wide.csv", wide=("day", "volume"), keep="patient"),
    )


def command(words, **environment):
    run = [sys.executable, "-m", "hiergp", *words.split()]
    subprocess.run(run, cwd=SCRATCH, env=os.environ | environment, check=True, capture_output=True)


def commands(size):
    cohort_table(size // 8).to_csv(SCRATCH / "cohort.csv", index=False)
    hg.simulate.ricker_network(3, size, seed=SEED).to_csv(SCRATCH / "web.csv", index=False)
    web = "web.csv --y x1 --x x2 --out out"
    for words in (
        "--help",
        "simulate tumours --out simulated.csv",
        "demo --out demo",
        f"dynamics {web} --x x1 --time time",
        f"dynamics {web} --x x1 --time time --model smap",
        f"regress {web}",
        "ccm web.csv --column x1 --column x2 --time time --out out",
        "trajectories cohort.csv --y volume --time time --group patient --arm arm --out out",
        "predict out/fit.hiergp cohort.csv",
    ):
        yield (
            f"hiergp {words.split()[0]}{' --model smap' * ('smap' in words)}",
            partial(command, words),
        )


def first_run():
    for words in ("demo --out demo", "dynamics demo.csv --y x --time time --model smap --out out"):
        hg.simulate.logistic(100).to_csv(SCRATCH / "demo.csv", index=False)
        with tempfile.TemporaryDirectory() as cache:
            times = [seconds(partial(command, words, NUMBA_CACHE_DIR=cache), 1)[0] for _ in "12"]
        show([{"command": f"hiergp {words}", "first run": times[0], "second run": times[1]}])


PARTS = {
    "cohorts": (cohorts, 100, "individuals"),
    "designs": (designs, 40, "individuals"),
    "gpedm": (gpedm, 300, "rows"),
    "survey": (survey, 100, "rows"),
    "community": (community, 150, "rows of 6 species"),
    "fishery": (fishery, 60, "rows"),
    "simplex": (partial(neighbours, hg.Simplex), 500, "rows"),
    "smap": (partial(neighbours, hg.SMap), 500, "rows"),
    "regularised": (partial(neighbours, hg.RegularisedSMap), 300, "rows"),
    "mdr": (mdr, 100, "rows of 4 species"),
    "across": (across_models, 200, "rows"),
    "regression": (regression, 200, "rows"),
    "reading": (reading, 8000, "rows"),
    "commands": (commands, 240, "rows"),
}


def timed(steps):
    """Run a part's steps, handing each result back to it."""
    times, result = {}, None
    while True:
        try:
            name, work = steps.send(result)
        except StopIteration:
            return times
        times[name], result = seconds(work, 1)


def main(names):
    warnings.simplefilter("ignore", hg.FitWarning)
    for name in names:
        if name == "first_run":
            first_run()
            continue
        part, size, unit = PARTS[name]
        timed(part(min(size, 64)))
        usual, large = timed(part(size)), timed(part(10 * size))
        sizes = f"{size:,} {unit}", f"{10 * size:,}"
        show([{name: step, sizes[0]: usual[step], sizes[1]: large[step]} for step in usual])


if __name__ == "__main__":
    main(sys.argv[1:] or [*PARTS, "first_run"])
