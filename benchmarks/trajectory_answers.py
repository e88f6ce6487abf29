"""How right a trajectory fit's answers are: efficacy, synergy, responses, shares and regrowth.

None of the simulated designs is a draw from the model. Each figure is the share of 95% intervals
that hold the truth, unless its name says otherwise.
Usage: python benchmarks/trajectory_answers.py [studies of each design] [auto|map] [first seed]
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import show

import hiergp as hg
from hiergp.parallel import parallel_map

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ARMS = ("vehicle", "A", "B", "A + B")
DAYS = np.arange(0, 36, 3.5)
FINE = np.linspace(0, 35, 701)
AT, LIMIT, THRESHOLD = 21, 1500, 600


def exponential(t):
    return 150 * np.exp(np.array([[0.11], [0.085], [0.07], [0.03]]) * t)


def gompertz(t):
    return 150 * np.exp(4 * (1 - np.exp(-0.04 * t)) - np.array([[0], [0.02], [0.035], [0.07]]) * t)


def relapse(t):
    killed = np.array([[0], [0.3], [0.6], [0.85]])
    return 150 * (killed * np.exp(-0.25 * t) + (1 - killed) * np.exp(0.1 * t))


def holds(table, truth):
    return np.asarray((table["lower"] <= truth) & (truth <= table["upper"]))


def mice(course, rng, count, times):
    """(arms, mice, times) sizes. Each mouse has its own starting size and growth rate."""
    level, rate = rng.normal(0, 1, (2, len(ARMS), count, 1))
    return course(times)[:, None] * np.exp(0.25 * level + 0.015 * rate * times)


def true_efficacy(curves):
    """(arms, measures), by the definitions in docs/questions.md."""
    early = curves[:, FINE <= AT + 1e-9]
    first, last, areas = early[:, 0], early[:, -1], np.trapezoid(early)
    rate = np.log(last / first) / AT
    doubled = curves >= 2 * curves[:, :1]
    time = np.where(doubled.any(axis=1), FINE[doubled.argmax(axis=1)], np.inf)
    tgi = 1 - (last - first) / (last - first)[0]
    doubling = np.where(rate > 0, np.log(2) / rate, np.inf)
    return np.column_stack([last / last[0], tgi, areas / areas[0], rate, doubling, time - time[0]])


def mouse_study(course, method, seed):
    """Four arms of 6 to 10 mice, read with 12% error. Each is culled on passing the limit."""
    rng = np.random.default_rng(seed)
    sizes = mice(course, rng, rng.integers(6, 11), DAYS)
    read = sizes * rng.lognormal(0, 0.12, sizes.shape)
    alive = np.cumsum(read > LIMIT, axis=-1) - (read > LIMIT) == 0
    arm, mouse, visit = np.nonzero(alive)
    columns = {"mouse": 100 * arm + mouse, "arm": pd.Categorical.from_codes(arm, ARMS)}
    table = pd.DataFrame(columns | {"day": DAYS[visit], "volume": read[alive]})
    fit = hg.TrajectoryGP("volume", "day", "mouse", "arm").fit(table, method=method, seed=seed)

    efficacy = fit.efficacy(at=AT)
    efficacy["held"] = holds(efficacy, true_efficacy(course(FINE)).ravel())
    found = efficacy.query("arm != 'vehicle'").groupby("measure", sort=False)["held"].mean()
    times = np.array([7, 14, AT])
    control, a, b, both = course(times)
    best = np.where(alive & (DAYS >= 10), sizes / sizes[..., :1] - 1, np.inf).min(axis=-1).ravel()
    everyone = mice(course, rng, 2000, DAYS)
    crossed = (np.maximum.accumulate(everyone, axis=-1) > THRESHOLD).mean(axis=1)[:, [4, 6, 8]]
    change = everyone / everyone[..., :1] - 1
    average = change.cumsum(axis=-1) / np.arange(1, len(DAYS) + 1)
    lowest = [values[..., DAYS >= 10].min(axis=-1) for values in (change, average)]
    progressed = ((lowest[0] >= 0.35) | (lowest[1] >= 0.3)).mean(axis=1)
    return found.to_dict() | {
        "bliss": holds(fit.synergy(times=times), both * control / a / b).mean(),
        "hsa": holds(fit.synergy(times=times, model="hsa"), both / np.minimum(a, b)).mean(),
        "best response": holds(fit.responses(), best)[np.isfinite(best)].mean(),
        "share mPD": holds(fit.response_rates().query("category == 'mPD'"), progressed).mean(),
        "share crossed": holds(
            fit.share_crossed(DAYS[[4, 6, 8]], above=THRESHOLD), crossed.ravel()
        ).mean(),
    }


def regrowth_study(visits, noise, method, seed):
    """30 tumours that shrink and regrow. Scans stop once one is 20% above the lowest so far."""
    table, truth = hg.simulate.tumours.with_truth(30, visits, noise=noise, seed=seed)
    progressed = table["volume"] > 1.2 * table.groupby("patient")["volume"].cummin()
    table = table[progressed.groupby(table["patient"]).cumsum() == progressed]
    fit = hg.TrajectoryGP("volume", "time", "patient").fit(table, method=method, seed=seed)
    own, time = truth["individuals"], np.linspace(0, 200, 2001)
    fraction, decay, growth = (own[[name]].to_numpy() for name in ("fraction", "decay", "growth"))
    curves = fraction * np.exp(-decay * time) + (1 - fraction) * np.exp(growth * time)
    true = time[(curves > 1.2 * np.minimum.accumulate(curves, axis=1)).argmax(axis=1)]
    regrowth, nadir = (
        fit.regrowth(individuals=True, until=100),
        fit.nadir(individuals=True, until=60),
    )
    return {
        "median time / truth": np.median(regrowth["median"] / true),
        "regrowth": holds(regrowth, true).mean(),
        "nadir time": holds(nadir[0::3], own["nadir_time"].to_numpy()).mean(),
        "nadir value": holds(nadir[1::3], own["nadir_volume"].to_numpy()).mean(),
    }


def real_regrowth(file, y, time, group, method):
    """Who is said to regrow by their last reading, among those with at least three."""
    table = pd.read_csv(DATA / f"{file}.csv")
    fit = hg.TrajectoryGP(y, time, group, "arm").fit(table, method=method, seed=1)
    each = table.groupby(group)
    rose = each[y].agg(lambda sizes: (sizes > 1.2 * sizes.cummin()).any())[each.size() >= 3]
    said = fit.regrowth(individuals=True).set_index(group)["median"] <= each[time].max()
    counts = {
        name: f"{said[rose.index[rows]].sum()} of {rows.sum()}"
        for name, rows in (("never rose by 20%", ~rose), ("rose", rose))
    }
    return {"study": file} | counts


def dose_grid(method):
    model = hg.TrajectoryGP("volume_mm3", "day", "mouse", "arm")
    fit = model.fit(DATA / "mouse_paxalisib_temozolomide.csv", method=method, seed=1)
    tables = {name: fit.synergy(times=[21], model=name) for name in ("bliss", "hsa")}
    cell = "{median:.2g} ({lower:.2g} to {upper:.2g})"
    cells = {name: [cell.format(**row) for _, row in t.iterrows()] for name, t in tables.items()}
    return pd.DataFrame({"day 21": tables["hsa"]["arm"]} | cells).to_dict("records")


def averaged(designs, count, first_seed):
    rows = []
    for index, (name, study) in enumerate(designs.items()):
        seeds = range(first_seed + 1000 * index, first_seed + 1000 * index + count)
        rows.append({"design": name, **pd.DataFrame(parallel_map(study, list(seeds), name)).mean()})
    return [*rows, {"design": "all", **pd.DataFrame(rows).mean(numeric_only=True)}]


if __name__ == "__main__":
    count, method, seed = [*sys.argv[1:], *["40", "auto", "50000"][len(sys.argv) - 1 :]]
    courses = {
        c.__name__: partial(mouse_study, c, method) for c in (exponential, gompertz, relapse)
    }
    show(averaged(courses, int(count), int(seed)))
    scans = {
        f"{visits} scans, {noise:.0%} error": partial(regrowth_study, visits, noise, method)
        for visits, noise in ((7, 0.08), (11, 0.08), (21, 0.08), (15, 0.15))
    }
    show(averaged(scans, int(count), int(seed)))
    if DATA.is_dir():
        show(
            [
                real_regrowth("mouse_melanoma", "volume_mm3", "day", "mouse", method),
                real_regrowth("colorectal_trial", "size_cm", "year", "patient", method),
            ]
        )
        show(dose_grid(method))
