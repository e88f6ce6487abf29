"""The default trajectory model on designs that a plain one gets wrong, beside classical tests.

Usage: python benchmarks/trajectory_designs.py [PART ...] [--studies N] [--seed N] [--method M]
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from timing import show

import hiergp as hg
from hiergp.parallel import parallel_map

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
DAYS = np.array([0, 3, 7, 10, 14, 17, 21])
MICE = hg.TrajectoryGP("volume", "day", "mouse", "arm")


def mice(rng, counts, rates, spreads, days=DAYS):
    """Exponential growth with 12% noise. Each argument has the control's value, then the drug's."""
    arm = np.repeat([0, 1], counts)
    rate = rng.normal(np.take(rates, arm), np.take(spreads, arm))
    logs = rng.normal(np.log(120), 0.2, (len(arm), 1)) + rate[:, None] * days
    mouse = np.arange(len(arm)).repeat(len(days))
    table = {"mouse": mouse, "arm": np.take(["control", "drug"], arm[mouse])}
    table |= {"day": np.tile(days, len(arm)), "volume": rng.lognormal(logs.ravel(), 0.12)}
    return pd.DataFrame(table)


def ratio(fit, day=21):
    return fit.contrast("drug", "control", day).iloc[0]


def excludes_one(row):
    return not row["lower"] <= 1 <= row["upper"]


def welch(table, unit):
    """Whether Welch's test on the slopes of log volume is significant."""
    slopes = table.groupby(["arm", unit])[["day", "volume"]].apply(
        lambda rows: np.polyfit(rows["day"], np.log(rows["volume"]), 1)[0]
    )
    return stats.ttest_ind(slopes["control"], slopes["drug"], equal_var=False).pvalue < 0.05


def lesions(fit, rng):
    """Eight patients an arm with four lesions each, and no effect."""
    table = mice(rng, (32, 32), (0.03, 0.03), (0.01, 0.01)).rename(columns={"mouse": "lesion"})
    patient = table["lesion"] // 4
    level, rate = rng.normal(0, [[0.3], [0.025]], (2, 16))[:, patient]
    table = table.assign(
        patient=patient, volume=table["volume"] * np.exp(level + rate * table["day"])
    )
    model = hg.TrajectoryGP("volume", "day", ["patient", "lesion"], "arm")
    found = ratio(fit(model, table))
    return {"excludes 1": excludes_one(found), "Welch": welch(table, "patient")}


def spread(fit, rng, counts=(16, 6), spreads=(0.01, 0.04), effect=0.0):
    table = mice(rng, counts, (0.1, 0.1 - effect), spreads)
    return {"excludes 1": excludes_one(ratio(fit(MICE, table))), "Welch": welch(table, "mouse")}


def culling(fit, rng):
    """A mouse's last reading is its first above 1,500."""
    table = mice(rng, (10, 10), (0.14, 0.07), (0.02, 0.02), np.arange(0, 29, 3.5))
    past = (table["volume"] > 1500).groupby(table["mouse"]).shift(fill_value=False)
    found = fit(MICE, table[~past.groupby(table["mouse"]).cummax()])
    start, end = found.population([0, 28]).query("arm == 'control'")["median"]
    contrast, truth = ratio(found, 28), np.exp(-0.07 * 28)
    final = np.log(table.query("day == 28").set_index("arm")["volume"]).groupby("arm").mean()
    return {
        "control's rate / truth": np.log(end / start) / 28 / 0.14,
        "T/C / that of all readings": contrast["median"] / np.exp(final["drug"] - final["control"]),
        "interval holds T/C": contrast["lower"] <= truth <= contrast["upper"],
    }


def mistyped(fit, rng):
    """One reading, anywhere, is ten times too large or too small."""
    table = mice(rng, (8, 8), (0.12, 0.06), (0.015, 0.015))
    clean, row = fit(MICE, table), rng.integers(len(table))
    table.loc[row, "volume"] *= rng.choice([0.1, 10])
    found = fit(MICE, table)
    outliers = found._resolved.outliers
    return {
        "T/C within 8%": abs(ratio(found)["median"] / ratio(clean)["median"] - 1) < 0.08,
        "row named": outliers is not None and table["volume"][row] in outliers[:, 2],
        "clean table has one": clean._resolved.outliers is not None,
    }


def paired(method):
    """Log T/C on day 21 of the PDX study, beside a paired t-test on the readings near that day."""
    table = pd.read_csv(DATA / "pdx_breast.csv")
    model = hg.TrajectoryGP("volume_mm3", "day", "mouse", "arm", within="model")
    found = model.fit(table, method=method, seed=1).contrasts("untreated", 21).set_index("arm")
    logs = table.groupby(["model", "arm"])[["day", "volume_mm3"]].apply(
        lambda rows: np.log(np.interp(21, rows["day"], rows["volume_mm3"], right=np.nan) or np.nan)
    )
    logs = logs.unstack()
    differences = logs.drop(columns="untreated").sub(logs["untreated"], axis=0)
    width = 2 * stats.t.ppf(0.975, differences.count() - 1) * differences.sem()
    relative = np.log(found["upper"] / found["lower"]) / width
    gap = np.log(found["median"]) - differences.mean()
    show(
        [
            {
                "median width / t-test's": relative.median(),
                "widest": relative.max(),
                "mean log gap": gap.mean(),
            }
        ]
    )


SIMULATIONS = {
    "lesions": lesions,
    "spread": spread,
    "spread_power": partial(spread, effect=0.05),
    "even": partial(spread, counts=(8, 8), spreads=(0.02, 0.02)),
    "even_power": partial(spread, counts=(8, 8), spreads=(0.02, 0.02), effect=0.03),
    "culling": culling,
    "mistyped": mistyped,
}


def study(name, method, seed):
    fits = []

    def fit(model, table):
        with warnings.catch_warnings(action="ignore", category=hg.FitWarning):
            fits.append(model.fit(table, method=method, seed=seed))
        return fits[-1]

    found = SIMULATIONS[name](fit, np.random.default_rng(seed))
    found["on the log scale"] = fits[-1]._resolved.transform.power == 0
    return found | {"sampler warning": any(f._posterior.cautions() for f in fits)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=[*SIMULATIONS, "paired"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--method", default="auto")
    args = parser.parse_args()
    for part in args.parts:
        if part == "paired":
            paired(args.method)
            continue
        seeds = range(args.seed, args.seed + args.studies)
        table = pd.DataFrame(parallel_map(partial(study, part, args.method), seeds, part))
        summary = table.apply(lambda c: c.mean() if c.dtype == bool else c.median())
        show([{"design": part, **summary}])
