"""How right GP-EDM's defaults are: python benchmarks/dynamics_accuracy.py [PART ...]."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from timing import show

import hiergp as hg

SHARED = Path(__file__).resolve().parents[2] / "shared"
PLANKTON = ["Cy", "Gr1", "Gr2", "Di1", "Di2", "Go1", "Go2", "Cr1", "Cr2", "Mi", "He", "Om", "Pr"]


def coupled_logistic(rng):
    growth, links = rng.uniform(3.5, 3.7, 3), rng.uniform(0.02, 0.12, (3, 3)) * (1 - np.eye(3))
    return lambda x: x * (growth * (1 - x) - links @ x), np.full(3, 0.4), 0.015, 0


def hassell_competition(rng):
    growth, links = (
        rng.uniform(25, 45, 4),
        rng.uniform(0.05, 0.4, (4, 4)) * (rng.random((4, 4)) < 0.5),
    )
    np.fill_diagonal(links, 1)
    return lambda x: growth * x / (1 + 0.5 * links @ x) ** 5, np.ones(4), 0.08, 0


def host_and_parasitoid(rng):
    growth, attack = rng.uniform(2.2, 2.6), rng.uniform(2.2, 2.8)

    def step(x):
        escaped = np.exp(-attack * x[1])
        return np.array([x[0] * np.exp(growth * (1 - x[0])) * escaped, x[0] * (1 - escaped)])

    return step, np.array([0.5, 0.2]), 0.05, 0


def saturating_network(rng):
    links = rng.normal(0, 0.9, (5, 5)) * (rng.random((5, 5)) < 0.5)
    return lambda x: np.tanh(links @ x), np.zeros(5), 0, 0.25


def simulated(system, seed, steps=200):
    """A series from a map with noise, and the Jacobian of its expected next state."""
    rng = np.random.default_rng(seed)
    step, x, log_sd, sd = system(rng)
    states = []
    for _ in range(100 + steps):
        x = step(x) * rng.lognormal(-(log_sd**2) / 2, log_sd, len(x)) + rng.normal(0, sd, len(x))
        states.append(x)
    names, states = [f"x{k}" for k in range(len(x))], np.array(states[100:])
    slopes = [[step(x + 1e-20j * e).imag / 1e-20 for e in np.eye(len(x))] for x in states[:-1]]
    index = pd.MultiIndex.from_product(
        [range(1, steps), names, names], names=["time", "source", "target"]
    )
    truth = pd.Series(np.ravel(slopes), index, name="value").reset_index()
    return pd.DataFrame(states, columns=names).assign(time=range(steps)), truth


def networks():
    for name, suffix in (("ricker5", ""), ("ricker20", ".gz")):
        truth = pd.read_csv(SHARED / f"reference/smap/{name}_jacobian.csv{suffix}")
        series = pd.read_csv(SHARED / f"reference/smap/{name}_series.csv")
        yield name, series, truth.assign(time=truth["time"] + 1)
    for system in (coupled_logistic, hassell_competition, host_and_parasitoid, saturating_network):
        for seed in (11, 12):
            yield f"{system.__name__.replace('_', ' ')}, seed {seed}", *simulated(system, seed)


def jacobians():
    rows = []
    for name, series, truth in networks():
        fit = hg.GPEDM(y=list(series.columns.drop("time")), time="time").fit(series)
        both = fit.jacobian().query("lag == 1").merge(truth, on=["time", "target", "source"])
        apart, real = both.query("target != source"), both.query("value != 0")
        rows.append(
            {
                "system": name,
                "r": both["mean"].corr(both["value"]),
                "r off the diagonal": apart["mean"].corr(apart["value"]),
                "95% intervals hold": real["value"].between(real["lower"], real["upper"]).mean(),
                "non-zero entries": len(real),
            }
        )
    show(rows)
    table = pd.DataFrame(rows)
    pooled = np.average(table["95% intervals hold"], weights=table["non-zero entries"])
    print(f"pooled: {pooled:.3f}\n")


def forecasts(series=200):
    rows = []
    for observation_noise in (0.0, 0.1):
        held = []
        for seed in range(series):
            data = hg.simulate.ricker(110, observation_noise=observation_noise, seed=1000 + seed)
            fit = hg.GPEDM(y="abundance", time="time").fit(data[:100])
            ahead, later = fit.forecast(10, seed=seed), data["abundance"][100:].to_numpy()
            held.append((ahead["lower"] <= later) & (later <= ahead["upper"]))
        shares = {f"step {k + 1}": share for k, share in enumerate(np.mean(held, axis=0))}
        rows.append({"observation noise": observation_noise} | shares)
    show(rows)


def white_noise(series=200):
    scores = {"forward": [], "loo": []}
    for seed in range(series):
        data = pd.DataFrame({"time": range(30), "y": np.random.default_rng(seed).normal(size=30)})
        fit = hg.GPEDM(y="y", time="time", E=5).fit(data)
        for scheme, found in scores.items():
            found.append(hg.score(fit.cross_validate(scheme)).loc["model", "r2"])
    show(
        [
            {"scheme": k, "share with R² above 0.2": np.mean(np.array(v) > 0.2)}
            for k, v in scores.items()
        ]
    )


def lake(last_year=2010, until=2020, **settings):
    data = pd.read_csv(SHARED / "data/lake_zurich.csv").query("year <= @until")
    data[PLANKTON] = np.log1p(data[PLANKTON])
    train, test = data.query("year <= @last_year"), data.query("year > @last_year")
    scores = {}
    for name in PLANKTON:
        model = hg.GPEDM(y=name, time=["year", "month"], season=12, transform=None, **settings)
        scores[name] = hg.score(model.fit(train).predict(test)).loc["model", "r2"]
    show([scores | {"mean R²": f"{np.mean(list(scores.values())):.4f}"}])


def fisheries():
    data, rows = pd.read_csv(SHARED / "data/ricker_harvest.csv"), []
    for region, stock in data.groupby("Region"):
        for unit in (1, 1000):
            model = hg.Fishery(y="CPUE_index", catch="Catch", time="Time")
            fit = model.fit(stock.assign(Catch=stock["Catch"] * unit))
            found = {"catchability": fit.catchability * unit, "MSY": fit.msy()["median"] / unit}
            rows.append({"region": region, "catch multiplied by": unit} | found)
    show(rows)


PARTS = {part.__name__: part for part in (jacobians, forecasts, white_noise, lake, fisheries)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
