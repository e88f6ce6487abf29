"""GP-EDM through observation error: python benchmarks/dynamics_error.py [PART ...].

Only columns are named. The defaults were settled on other seeds, and without the systems from
`ricker with a floor` on. The peers are a particle filter on the true equations, and GP-EDM with
`observation_noise=0`.
"""

import resource
import sys
import time
import warnings
from typing import NamedTuple

from timing import seconds, show, use_one_core

if "cost" in sys.argv:
    use_one_core()

import numpy as np
import pandas as pd

import hiergp as hg

STEPS, PARTICLES, SMOOTHING_LAG, FIRST_SEED = 100, 3000, 4, 100
LINKS = np.array([[2.7, 0.3, 0, -0.2], [0, 2.4, 0.35, 0], [-0.25, 0, 2.8, 0.3], [0.3, 0, 0, 2.2]])


class System(NamedTuple):
    """x <- step(x) exp(noise), of which the first `seen` variables are observed."""

    step: object
    start: list
    noise: float
    seen: int = 1


def host_and_parasitoid(x):
    host, escaped = x[..., 0], np.exp(-4 * x[..., 1])
    return np.stack([host * np.exp(2 * (1 - host)) * escaped, host * (1 - escaped)], axis=-1)


def competitors(x):
    return np.array([35, 28]) * x / (1 + 0.3 * x @ np.array([[1, 0.15], [0.3, 1]])) ** 7


SYSTEMS = {
    "chaotic Ricker": System(lambda x: x * np.exp(3 * (1 - x)), [0.7], 0.1),
    "Hassell": System(lambda x: 60 * x / (1 + 0.1 * x) ** 8, [3.0], 0.1),
    "theta-logistic": System(lambda x: x * np.exp(1.2 * (1 - x**2.5)), [0.7], 0.05),
    "cycling Ricker": System(lambda x: x * np.exp(2.3 * (1 - x)), [0.7], 0.1),
    "Beverton-Holt": System(lambda x: 2 * x / (1 + x), [1.0], 0.15),
    "network of 4": System(lambda x: x * np.exp((1 - x) @ LINKS.T), [0.9, 1.1, 0.8, 1.2], 0.1, 4),
    "host without its parasitoid": System(host_and_parasitoid, [0.5, 0.2], 0.05),
    "ricker with a floor": System(lambda x: x * (0.02 + np.exp(3.3 * (1 - x))), [0.6], 0.08),
    "Bellows": System(lambda x: 12 * x / (1 + x**4), [1.2], 0.1),
    "two competitors": System(competitors, [1.5, 2.0], 0.08, 2),
    "Gompertz": System(lambda x: 2 * x**0.7, [9.0], 0.2),
}


def simulate(system, rng, steps):
    x, states = np.array(system.start), []
    for _ in range(100 + steps):
        x = system.step(x) * rng.lognormal(0, system.noise, len(x))
        states.append(x)
    return np.array(states[100:])


def jacobians(system, states):
    """Of the expected next state: (..., target, source)."""
    nudges = 1e-20j * np.eye(states.shape[-1])
    slopes = np.stack([system.step(states + e).imag / 1e-20 for e in nudges], axis=-1)
    return slopes * np.exp(system.noise**2 / 2)


def exponent(system):
    tangent, total = np.ones(len(system.start)), 0.0
    for matrix in jacobians(system, simulate(system, np.random.default_rng(0), 5000)):
        tangent = matrix @ tangent
        total += np.log(length := np.linalg.norm(tangent))
        tangent /= length
    return total / 5000


def particle_filter(system, first, readings, error, rng):
    """On the true equations: each predicted log state, and each smoothed Jacobian."""
    recent = [first * rng.lognormal(0, 0.1, (PARTICLES, len(first)))]
    predicted, smoothed = [np.log(first[: system.seen])], []
    for reading in readings[1:]:
        particles = system.step(recent[-1]) * rng.lognormal(0, system.noise, recent[-1].shape)
        logs = np.log(particles[:, : system.seen])
        predicted.append(logs.mean(axis=0))
        fit = -(((logs - np.log(reading)) / error) ** 2).sum(axis=1) / 2
        shares = np.cumsum(np.exp(fit - fit.max()))
        kept = np.searchsorted(
            shares, (np.arange(PARTICLES) + rng.random()) / PARTICLES * shares[-1]
        )
        recent = [each[kept] for each in [*recent, particles]]
        if len(recent) > SMOOTHING_LAG:
            smoothed.append(jacobians(system, recent.pop(0)[::10]).mean(axis=0))
    return np.array(predicted), np.array(smoothed)


def as_table(readings):
    names = [f"x{k}" for k in range(readings.shape[1])]
    return pd.DataFrame(readings, columns=names).assign(time=range(len(readings))), names


def slopes_beside_truth(fit, truth):
    table = fit.jacobian().query("lag == 1")
    target, source = (table[name].str[1:].astype(int) for name in ("target", "source"))
    return table.assign(true=truth[table["time"] - 1, target, source])


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def held(table, true):
    return float(np.mean((table["lower"] <= true) & (true <= table["upper"])))


def one_series(system, error, seed, true_exponent):
    rng = np.random.default_rng(seed)
    states = simulate(system, rng, 2 * STEPS)
    seen = states[:, : system.seen]
    readings = seen * rng.lognormal(0, error, seen.shape)
    table, names = as_table(readings)
    best, smoothed = particle_filter(system, states[0], readings, error, rng)
    fit, exact = (
        hg.GPEDM(y=names, time="time", observation_noise=noise).fit(table[:STEPS])
        for noise in ("auto", 0)
    )
    row, later = {}, np.log(seen[STEPS:])
    for name, each in (("one-step error", fit), ("with exact lags", exact)):
        median = each.predict(table[STEPS:], include_noise=False)["median"].clip(1e-3).to_numpy()
        row[name] = rms(np.log(median) - later.T.ravel()) / rms(best[STEPS:] - later)
    row["states held"] = held(fit.states(), seen[:STEPS].T.ravel())
    if system.seen == len(system.start):
        truth = jacobians(system, states)
        ours, theirs = (slopes_beside_truth(each, truth) for each in (fit, exact))
        before = rms(theirs["mean"] - theirs["true"])
        row["Jacobian error"] = rms(ours["mean"] - ours["true"]) / before
        row["true equations'"] = rms(smoothed[:STEPS] - truth[:STEPS]) / before
        row["slopes held"] = held(ours, ours["true"])
    found = fit.lyapunov().iloc[0]
    wrong = found["upper"] < 0 if true_exponent > 0 else found["lower"] > 0
    row["exponent's error"] = abs(found["median"] - true_exponent)
    return row | {"exponent held": held(found, true_exponent), "wrong sign": float(wrong)}


def accuracy(series=5):
    """Errors are relative: one step to the particle filter's, Jacobians to those of exact lags."""
    rows = []
    for name, system in SYSTEMS.items():
        true = exponent(system)
        for error in (0.1, 0.25):
            for seed in range(FIRST_SEED, FIRST_SEED + series):
                found = one_series(system, error, seed, true)
                rows.append({"system": name, "error": error, "exponent": true} | found)
    table = pd.DataFrame(rows)
    show(table.groupby(["system", "error"], sort=False).mean().reset_index().to_dict("records"))
    subsets = {"all": table, "chaotic": table[table["exponent"] > 0.1]}
    show([{"systems": k} | v.iloc[:, 3:].mean().to_dict() for k, v in subsets.items()])


def counts(series=8, mean_count=20):
    """Poisson counts, of which a quarter are missing."""
    rows = []
    for name, system in SYSTEMS.items():
        found = []
        for seed in range(FIRST_SEED, FIRST_SEED + series * (system.seen == len(system.start))):
            rng = np.random.default_rng(seed)
            states = simulate(system, rng, STEPS)
            unit = mean_count / states.mean()
            table, names = as_table(rng.poisson(unit * states))
            fit = hg.GPEDM(y=names, time="time").fit(table[rng.random(STEPS) > 0.25])
            slopes, true = slopes_beside_truth(fit, jacobians(system, states)), fit.states()
            column = true["target"].str[1:].astype(int) if len(names) > 1 else 0
            found.append(
                [held(slopes, slopes["true"]), held(true, unit * states[true["time"], column])]
            )
        if found:
            slopes_held, states_held = np.mean(found, axis=0)
            rows.append({"system": name, "slopes held": slopes_held, "states held": states_held})
    show([*rows, {"system": "all"} | pd.DataFrame(rows).iloc[:, 1:].mean().to_dict()])


def cost():
    """CPU seconds on one core."""
    tables = {
        f"Ricker, {rows:,} rows, error {error}": hg.simulate.ricker(rows, observation_noise=error)
        for rows in (40, 500, 100_000)
        for error in (0, 0.2)
    }
    for error in (0, 0.2):
        network = hg.simulate.ricker_network(20, 300, observation_noise=error)
        tables[f"20 species, 300 rows, error {error}"] = network
    rows = []
    for name, table in tables.items():
        names, repeats = list(table.columns.drop("time")), 5 if table.size < 2000 else 1
        models = (hg.GPEDM(y=names, time="time", observation_noise=x) for x in ("auto", 0))
        ours, exact = (
            seconds(lambda m=m, t=table: m.fit(t), repeats, time.process_time)[0] for m in models
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        found = {
            "default": ours,
            "exact lags": exact,
            "ratio": ours / exact,
            "peak so far (GB)": peak,
        }
        rows.append({"data": name} | found)
    show(rows)


PARTS = {part.__name__: part for part in (accuracy, counts, cost)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", hg.FitWarning)
    for name in sys.argv[1:] or ["accuracy", "counts"]:
        PARTS[name]()
