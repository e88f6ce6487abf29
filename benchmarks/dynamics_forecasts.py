"""Default forecasts and chaos verdicts: python benchmarks/dynamics_forecasts.py [PART ...].

The defaults were settled on every second annual series and every sixth flow, from the first. The
tables give those and the others apart.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri
from timing import show

import hiergp as hg

SHARED = Path(__file__).resolve().parents[2] / "shared"
PROBABILITIES = np.array([0.025, *np.arange(1, 10) / 10, 0.975])
MODEL = hg.GPEDM(y="y", time="time")


def fitted(values):
    return MODEL.fit({"time": range(len(values)), "y": values})


def populations():
    """Each series of the Global Population Dynamics Database, beside its description."""
    rows = pd.read_csv(SHARED / "data/gpdd.csv").set_index(["series", "step"])["abundance"]
    for about in pd.read_csv(SHARED / "data/gpdd_series.csv").itertuples():
        own = rows[about.series]
        yield about, own.reindex(range(own.index.min(), own.index.max() + 1)).to_numpy(float)


def our_quantiles(values):
    """At 1 to 3 steps past the end, even if the last values are missing: (probabilities, steps)."""
    draws = fitted(values).draws(until=len(values) + 2, count=2000, seed=0)
    by_time = draws.groupby("time")["value"].quantile(PROBABILITIES)
    return by_time.unstack().to_numpy()[-3:].T


def gompertz_quantiles(values):
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    shift = values[values > 0].min() if (values == 0).any() else 0
    logs = np.log(values + shift)
    centre, sd = np.nanmean(logs), np.nanstd(logs)
    with warnings.catch_warnings(action="ignore"):
        model = SARIMAX((logs - centre) / sd, order=(1, 0, 0), measurement_error=True)
        ahead = model.fit(disp=0).get_forecast(3)
    standard = ahead.predicted_mean + ndtri(PROBABILITIES)[:, None] * ahead.se_mean
    return np.maximum(np.exp(centre + sd * standard) - shift, 0)


def scores(forecaster, values):
    """CRPS and coverage over the last five steps, from 1 and from 3 steps before."""
    size, found = len(values), []
    forecasts = {end: forecaster(values[:end]) for end in range(size - 7, size)}
    times = [time for time in range(size - 5, size) if not np.isnan(values[time])]
    unit = np.nanmean(np.abs(np.diff(values[:-7])))
    for steps in (1, 3):
        error = np.array([values[t] - forecasts[t - steps + 1][:, steps - 1] for t in times])
        found.append(2 * np.mean(error * (PROBABILITIES - (error < 0))) / unit + 0.01)
        found.append(np.mean((error[:, 0] >= 0) & (error[:, -1] <= 0)))
    return found


def annual():
    series = [values for about, values in populations() if about.interval == "annual"]
    ours, peer = (
        np.array([scores(forecaster, values) for values in series])
        for forecaster in (our_quantiles, gompertz_quantiles)
    )
    rows = []
    for name, own in {"settled on": np.s_[::2], "others": np.s_[1::2], "all": np.s_[:]}.items():
        row = {"series": name, "count": len(ours[own])}
        for steps, column in ((1, 0), (3, 2)):
            ratios = ours[own, column] / peer[own, column]
            row[f"CRPS ratio at {steps}"] = np.exp(np.log(ratios).mean())
            row[f"held at {steps}"] = ours[own, column + 1].mean()
            row[f"Gompertz held at {steps}"] = peer[own, column + 1].mean()
        rows.append(row)
    show(rows)


def extremes():
    """Five-step forecasts of every series, whole and cut at 28 rows."""
    rows = []
    for about, whole in populations():
        for values in (whole, whole[:28]):
            ahead, lowest = fitted(values).forecast(5, seed=0), np.nanmin(values)
            far_from_zero = lowest > 0.05 * np.nanmedian(values)
            rows.append(
                {
                    "series": about.series,
                    "rows": len(values),
                    "mean / record": ahead["mean"].max() / np.nanmax(values),
                    "upper / record": ahead["upper"].max() / np.nanmax(values),
                    "bound of zero": bool(far_from_zero and (ahead["lower"] <= 0).any()),
                }
            )
    table = pd.DataFrame(rows)
    show(table.nlargest(4, "mean / record").to_dict("records"))
    print(f"Bounds of zero: {table['bound of zero'].sum()} of {len(table)}\n")


def walks(series=100):
    """Ten-step forecasts of random walks."""
    rows = []
    for groups, times, logged in ((1, 40, False), (1, 40, True), (20, 6, False), (20, 5, True)):
        held = []
        for seed in range(series if groups == 1 else series // 5):
            rng = np.random.default_rng(1000 + seed)
            paths = rng.normal(0, 0.2, (groups, times + 10)).cumsum(axis=1)
            paths += rng.normal(0, 2, (groups, 1))
            paths = np.exp(paths) if logged else paths
            group, time = np.indices((groups, times)).reshape(2, -1)
            table = {"group": group, "time": time, "y": paths[:, :times].ravel()}
            fit = hg.GPEDM(y="y", time="time", group="group").fit(table)
            ahead = fit.forecast(10, paths=300, seed=seed).query("step == 10")
            held.append(
                np.mean((ahead["lower"] <= paths[:, -1]) & (paths[:, -1] <= ahead["upper"]))
            )
        scale = "log" if logged else "own"
        rows.append({"groups": groups, "times": times, "scale": scale, "held": np.mean(held)})
    show(rows)


def trajectories():
    """The first coordinate of every third flow, 30 rows to a period."""
    from dysts import flows
    from dysts.systems import get_attractor_list

    for name in get_attractor_list("continuous_no_delay")[::3]:
        options = {"pts_per_period": 30, "method": "DOP853", "rtol": 1e-8, "atol": 1e-8}
        with warnings.catch_warnings(action="ignore"):  # of an option that this solver lacks
            x = getattr(flows, name)().make_trajectory(542, **options)[:, 0]
        yield (x - x[:512].mean()) / x[:512].std()


def replay(values):
    """What followed the best match of the last 10 values."""
    windows = np.lib.stride_tricks.sliding_window_view(values[:-30], 10)
    best = np.square(windows - values[-10:]).sum(axis=1).argmin()
    return values[best + 10 : best + 40]


def flows():
    """The mean absolute error over the next period, in sds."""
    series, rows = list(trajectories()), []
    for noise in (0, 0.1):
        errors = []
        for seed, x in enumerate(series):
            values = np.random.default_rng(seed).normal(x[:512], noise)
            ours = fitted(values).forecast(30, paths=200, seed=0)["median"].to_numpy()
            errors.append(np.abs(np.array([ours, replay(values)]) - x[512:]).mean(axis=1))
        for name, own in {"settled on": errors[::2], "others": errors[1::2], "all": errors}.items():
            (median, replayed_median), (mean, replayed_mean) = np.median(own, 0), np.mean(own, 0)
            found = {"median": median, "median / replay's": median / replayed_median}
            found |= {"mean": mean, "mean / replay's": mean / replayed_mean}
            rows.append({"noise": noise, "flows": name, "count": len(own)} | found)
    show(rows)


def chaos():
    """Our verdicts, beside the published ones."""
    rows = []
    for about, values in populations():
        try:
            verdict = fitted(values).lyapunov()["verdict"][0]
        except hg.DataError:
            verdict = "too short"
        rows.append({"published": about.verdict, "ours": verdict})
    table = pd.DataFrame(rows)
    show(pd.crosstab(table["published"], table["ours"]).reset_index().to_dict("records"))


PARTS = {part.__name__: part for part in (annual, extremes, walks, flows, chaos)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", hg.FitWarning)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
