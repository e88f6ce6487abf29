"""How well the S-map family recovers Jacobians, forecasts, and keeps its stated error rates.

    python benchmarks/smap_accuracy.py [PART ...]

The parts are jacobians, chang, settings, coverage, walks, sizes, populations, sandwich, unlinked
and directions. `jacobians`, `chang` and `populations` read ../shared; the rest simulate their data.
"""

import sys
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from timing import show

import hiergp as hg

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference" / "smap"


def recovery(fit, truth):
    """Correlations with the true Jacobian, in which absent entries are zero."""
    both = fit.jacobian().query("lag == 1").merge(truth, how="left").fillna({"value": 0})
    between = both[both["target"] != both["source"]]
    return {"r": both["mean"].corr(both["value"]), "r off": between["mean"].corr(between["value"])}


def on_reference(name, models, rows=None):
    table, truth = (pd.read_csv(next(REFERENCE.glob(f"{name}_{x}*"))) for x in ("series", "jac"))
    truth["time"] += 1  # stamped with the state's time, not the target's
    for label, (kind, settings) in models.items():
        start = time.perf_counter()
        fit = kind(y=list(table.columns[1:]), time="time", **settings).fit(table[:rows], seed=1)
        taken = time.perf_counter() - start
        yield {"data": name, "model": label} | recovery(fit, truth) | {"fit (s)": taken}


def jacobians():
    models = {
        "S-map": (hg.SMap, {}),
        "regularised": (hg.RegularisedSMap, {}),
        "MDR": (hg.MDRSMap, {}),
        "MDR, adaptive": (hg.MDRSMap, {"adaptive": True}),
    }
    return [row for name in ("ricker5", "ricker20") for row in on_reference(name, models)]


def chang():
    return list(on_reference("chang_rbh", {"MDR": (hg.MDRSMap, {})}, rows=98))


def settings():
    """Regularised S-maps on networks of 5 and 12 species: 150 rows to fit, 100 to forecast."""
    kernels = ("epanechnikov", "tricube", "matern")
    tried = [{"alpha": alpha} for alpha in (0, 0.5, 0.9, 1)] + [{"kernel": k} for k in kernels]
    tried += [{"theta": theta} for theta in (1, 2, 4, 8)] + [{"theta": 4, "penalty": 0.01}]
    rows = []
    for species in (5, 12):
        for seed in range(6):
            table, truth = hg.simulate.ricker_network.with_truth(species, 250, seed=seed)
            for own in tried:
                model = hg.RegularisedSMap(y=list(table.columns[1:]), time="time", E=1, **own)
                fit = model.fit(table[:150])
                r2 = hg.score(fit.predict(table[150:]))["r2"].mean()
                label = ", ".join(f"{name}={value!r}" for name, value in own.items())
                found = {"species": species, "settings": label, "forecast R²": r2}
                rows.append(found | recovery(fit, truth["jacobian"]))
    means = pd.DataFrame(rows).groupby(["species", "settings"], sort=False).mean()
    return means.reset_index().to_dict("records")


def held_by_forecasts(kind, table, y, rows):
    """(starts, steps): whether 95% intervals held, forecasting from 12 later times as new sites."""
    starts = rows + 11 * np.arange(1, 13)
    fit = kind(y=y, time="time", group="site").fit(table[:rows].assign(site=0), seed=1)
    given = pd.concat([table[start - 12 : start].assign(site=start) for start in starts])
    ahead = fit.forecast(10, given=given, paths=50, seed=1).query("site > 0").merge(table)
    return ahead[y].between(ahead["lower"], ahead["upper"]).to_numpy().reshape(-1, 10)


def coverage():
    """The share of new values in 95% intervals, at each step ahead, over 20 series."""
    systems = {
        "Ricker": (hg.simulate.ricker, "abundance"),
        "Hénon": (partial(hg.simulate.henon, observation_noise=0.05), "x"),
        "Hastings-Powell": (hg.simulate.hastings_powell, "X"),
    }
    kinds, results = (hg.Simplex, hg.SMap, hg.RegularisedSMap, hg.MDRSMap), []
    for (name, (simulate, y)), rows, kind in product(systems.items(), (30, 60, 300), kinds):
        tables = [simulate(rows + 150 + 37 * seed, seed=seed)[37 * seed :] for seed in range(20)]
        held = np.vstack([held_by_forecasts(kind, table, y, rows) for table in tables])
        shares = {str(step): share for step, share in enumerate(held.mean(axis=0), 1)}
        case = {"data": name, "rows": rows, "model": kind.__name__}
        results.append(case | shares | {"all": held.mean()})
    return results


KINDS = hg.Simplex, hg.SMap, hg.RegularisedSMap, partial(hg.MDRSMap, views=200, alpha=0.5)
NAMES = "Simplex", "S-map", "regularised", "MDR"


def long_table(series):
    parts = (pd.DataFrame({"site": i, "t": range(len(y)), "y": y}) for i, y in enumerate(series))
    return pd.concat(parts, ignore_index=True)


def held_ahead(kind, series, steps):
    """(groups, 10): whether the 95% intervals of a forecast after `steps` held."""
    table = long_table(series)
    fit = kind(y="y", time="t", group="site").fit(table[table["t"] < steps], seed=1)
    ahead = fit.forecast(10, paths=200, seed=1).merge(table)
    return ahead["y"].between(ahead["lower"], ahead["upper"]).to_numpy().reshape(-1, 10)


def walks():
    """The share of 95% intervals that hold on random walks, at steps 1 and 10."""
    rows = []
    for groups, steps, count in ((1, 40, 200), (5, 40, 40), (20, 6, 20)):
        row = {"groups": groups, "steps": steps}
        for name, kind in zip(NAMES, KINDS, strict=True):
            every = np.random.default_rng(7).normal(size=(count, groups, steps + 10)).cumsum(axis=2)
            held = np.vstack([held_ahead(kind, series, steps) for series in every]).mean(axis=0)
            row[name] = f"{held[0]:.2f}, {held[-1]:.2f}"
        rows.append(row)
    return rows


def sizes():
    """Ricker sites of sizes 1, 30 and 900, and a constant one: the share held over ten steps."""
    rows = []
    for name, kind in zip(NAMES, KINDS, strict=True):
        held = []
        for seed in range(30):
            series = [30**i * hg.simulate.ricker(60, seed=3 * seed + i).abundance for i in range(3)]
            held.append(held_ahead(kind, [*series, np.full(60, 5.0)], 50).mean(axis=1))
        labels = "small", "middle", "large", "constant"
        rows.append({"model": name} | dict(zip(labels, np.mean(held, axis=0), strict=True)))
    return rows


def populations():
    """Five-step forecasts of each series in gpdd.csv, cut at three places, over its record."""
    table, rows = pd.read_csv(REFERENCE.parents[1] / "data" / "gpdd.csv"), []
    for name, kind in zip(NAMES, KINDS, strict=True):
        found = []
        for _, series in table.groupby("series"):
            for past in (series[:20], series[:28], series[:-5]):
                fit = kind(y="abundance", time="step").fit(past, seed=1)
                ahead, record = fit.forecast(5, paths=200, seed=1), past["abundance"].max()
                found.append([*ahead[["mean", "upper"]].max() / record, ahead["mean"].min() < 0])
        mean, upper, negative = np.transpose(found)
        extremes = {"largest mean": mean.max(), "largest bound": upper.max()}
        rows.append({"model": name} | extremes | {"negative means": int(negative.sum())})
    return rows


def sandwich_bounds(table, names, target, theta):
    """(2, states, sources): 95% bounds on an S-map's slopes, from the HC3 sandwich variance."""
    x, y = (table[names] / table[names].std()).to_numpy()[:-1], table[target].to_numpy()[1:]
    design, bounds = np.column_stack([np.ones(len(y)), table[names][:-1]]), []
    for row, state in enumerate(x):
        distances = np.linalg.norm(x - state, axis=1)
        weights = np.exp(-theta * distances * (len(x) - 1) / distances.sum())
        weights[row] = 0
        influence = np.linalg.pinv(design * weights[:, None]) * weights
        fit, leverage = influence @ y, np.vecdot(design, influence.T).clip(0, 0.99)
        sd = np.sqrt(influence**2 @ ((y - design @ fit) / (1 - leverage)) ** 2)
        bounds.append([fit - 1.96 * sd, fit + 1.96 * sd])
    return np.swapaxes(bounds, 0, 1)[..., 1:]


def sandwich():
    """Why Jacobians have no intervals: how often the usual ones would hold the true slope."""
    systems = {
        "Ricker network": partial(hg.simulate.ricker_network.with_truth, 5, 200),
        "Hastings-Powell": partial(hg.simulate.hastings_powell.with_truth, 300),
    }
    rows = []
    for (name, simulate), seed in product(systems.items(), range(6)):
        table, truth = simulate(seed=seed)
        names = list(table.columns[1:])
        true = truth["jacobian"].pivot(index=["target", "time"], columns="source", values="value")
        for target, theta in hg.SMap(y=names, time="time", E=1).fit(table).summary().theta.items():
            lower, upper = sandwich_bounds(table, names, target, theta)
            held = ((lower < true.loc[target]) & (true.loc[target] < upper)).mean()
            rows.append({"data": name, "own": held[target], "between": held.drop(target).mean()})
    return pd.DataFrame(rows).groupby("data", as_index=False).mean().to_dict("records")


def seasonal_series(kind, rng, months):
    wave = np.sin(2 * np.pi * (np.arange(months + 50) / 12 + rng.random()))
    noise = rng.normal(size=len(wave))
    if kind == "white noise":
        return (wave + 0.4 * noise)[50:]
    if kind == "red noise":
        return (wave + lfilter([0.36], [1, -0.8], noise))[50:]
    if kind == "blooms":
        return np.exp(1.5 * wave + lfilter([0.45], [1, -0.5], noise))[50:]
    values = [1.0]
    for forcing in 0.5 * wave + 0.1 * noise:
        values.append(values[-1] * np.exp(2.2 * (1 - values[-1]) + forcing))
    return np.array(values[51:])


def red_noise(rng, rows=100, slopes=(0.7,)):
    values = lfilter([1], [1, *-np.array(slopes)], rng.normal(size=rows + 50))[50:]
    return values / values.std()


def independent(simulate):
    return lambda rng: (simulate(rng), simulate(rng))


def shared_driver(rng, noises, memory=0.8, delay=0):
    driver = red_noise(rng, 150 + delay, [memory])
    return [driver[delay:], driver[:150]] + rng.normal(size=(2, 150)) * np.c_[list(noises)]


UNLINKED = {
    f"seasonal {kind}, {months} months": independent(partial(seasonal_series, kind, months=months))
    for kind in ("white noise", "red noise", "blooms", "forced Ricker")
    for months in (72, 240)
} | {
    "red noise": independent(red_noise),
    "noisy cycles": independent(partial(red_noise, rows=70, slopes=[1.5, -0.88])),
    "Ricker": independent(lambda rng: hg.simulate.ricker(seed=int(rng.integers(10**6))).abundance),
    "a shared driver": partial(shared_driver, noises=(0.5, 0.5)),
    "a shared driver, unequal noise": partial(shared_driver, noises=(0.3, 1)),
    "a slow shared driver, unequal noise": partial(shared_driver, noises=(0.3, 1), memory=0.95),
    "a shared driver that reaches b later": partial(shared_driver, noises=(0.5, 0.5), delay=1),
    "the same, unequal noise": partial(shared_driver, noises=(0.3, 1), delay=1),
}


def verdicts(simulate, count):
    """The summary of both directions, for `count` pairs. Any season is left to be found."""
    rng, found = np.random.default_rng(2), []
    for seed in range(count):
        a, b = simulate(rng)
        table = {"t": np.arange(len(a)), "a": a, "b": b}
        found.append(hg.ccm_summary(hg.ccm(table, ["a", "b"], time="t", samples=1, seed=seed)))
    return pd.concat(found)


def unlinked():
    """How often the 5% tests fire, and a link is supported, on 200 false links."""
    rows = []
    for name, simulate in UNLINKED.items():
        found = verdicts(simulate, 100)
        fired = (found[["p_value", "p_convergence"]] <= 0.05).assign(supported=found["supported"])
        rows.append({"series": name} | fired.mean().to_dict())
    return rows


def forced_stock(rng, rows=100, memory=0.3, growth=1, delay=1, noise=0.02, season=0):
    """A random driver with autocorrelation `memory`, and the Ricker stock whose growth it moves."""
    driver = lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=rows + 50))
    driver += season * np.sin(2 * np.pi * np.arange(len(driver)) / 12)
    stock = np.ones(len(driver))
    for t in range(10, len(driver)):
        push = 0.2 * driver[t - delay] + noise * rng.normal()
        stock[t] = stock[t - 1] * np.exp(growth * (1 - stock[t - 1]) + push)
    return driver[50:], stock[50:]


def logistic_maps(rng, rows, forth, back, rate=3.5):
    """The first acts on the second with strength `forth`, and the second on it with `back`."""
    states = [rng.uniform(0.2, 0.6, 2)]
    for _ in range(rows + 20):
        a, b = states[-1]
        states.append([a * (3.8 - 3.8 * a - back * b), b * (rate - rate * b - forth * a)])
    return np.transpose(states[-rows:])


def food_chain(rng):
    return hg.simulate.hastings_powell(300, seed=int(rng.integers(10**6)))[["X", "Y"]].to_numpy().T


SYSTEMS = {
    "random driver, delay 1": forced_stock,
    "delay 3": partial(forced_stock, delay=3),
    "autocorrelation 0.9": partial(forced_stock, memory=0.9),
    "cycling stock": partial(forced_stock, growth=2.2),
    "40 rows": partial(forced_stock, rows=40),
    "noisy stock": partial(forced_stock, memory=0.8, growth=0.5, noise=0.1),
    "noisy stock, seasonal driver": partial(forced_stock, rows=144, noise=0.15, season=3),
    "no delay": partial(forced_stock, delay=0),
    "logistic, one-way": partial(logistic_maps, rows=100, forth=0.1, back=0),
    "logistic, strong one-way": partial(logistic_maps, rows=200, forth=0.4, back=0),
    "logistic, two-way": partial(logistic_maps, rows=200, forth=0.08, back=0.07, rate=3.77),
    "logistic, weak return": partial(logistic_maps, rows=1000, forth=0.1, back=0.02),
    "Hastings-Powell, two-way": food_chain,
}


def directions():
    """How often each direction is supported, over 100 series of each system."""
    return [
        {"system": name} | verdicts(simulate, 100)["supported"].groupby(level=0).mean().to_dict()
        for name, simulate in SYSTEMS.items()
    ]


if __name__ == "__main__":
    forecasts = coverage, walks, sizes, populations
    every = jacobians, settings, *forecasts, sandwich, unlinked, directions, chang
    parts = {part.__name__: part for part in every}
    for name in sys.argv[1:] or parts:
        show(parts[name]())
