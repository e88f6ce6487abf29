"""How well `Fishery` finds the maximum sustainable yield, with nothing but the columns named.

    python benchmarks/fishery.py [noisy] [histories] [clean] [real] [--stocks 30] [--seed 1]

Each line is for the default model, or for `observation_noise=0`, which takes the index as exact.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import hiergp as hg

SHARED = Path(__file__).resolve().parents[2] / "shared"
CAPACITY, CATCHABILITY, YEARS = 1000.0, 0.01, 45
MODELS = {"default": "auto", "exact index": 0}

Equation = Callable[[Any, Any, float], Any]
"""The next biomass, from the biomass, the catch and r."""

EQUATIONS: dict[str, Equation] = {
    "Ricker": lambda b, c, r: (b - c) * np.exp(r * (1 - (b - c) / CAPACITY)),
    "Schaefer": lambda b, c, r: b + r * b * (1 - b / CAPACITY) - c,
    "Beverton-Holt": lambda b, c, r: (b - c) * np.exp(r) / (1 + np.expm1(r) * (b - c) / CAPACITY),
    "Pella-Tomlinson 0.4": lambda b, c, r: b + r * b * (1 - (b / CAPACITY) ** 0.4) - c,
    "Pella-Tomlinson 2": lambda b, c, r: b + r * b * (1 - (b / CAPACITY) ** 2) - c,
}
HISTORIES = {
    "fished down and rebuilt": ([0, 20, 26, 32, 44], [0.2, 1.7, 1.7, 0.4, 0.5]),
    "the same, by quota": ([0, 20, 26, 32, 44], [0.2, 1.5, 1.5, 0.4, 0.5]),
    "fished ever harder": ([0, 44], [0.1, 1.7]),
    "steady": ([0, 44], [0.8, 0.8]),
    "barely fished": ([0, 44], [0.08, 0.08]),
}
"""Years, and the harvest rate then as a multiple of the one that gives MSY."""


class Truth(NamedTuple):
    """The long-run catch at each rate, without noise."""

    rates: np.ndarray
    catches: np.ndarray
    lethal_rate: float

    @classmethod
    def of(cls, equation: Equation, r: float) -> "Truth":
        rates, biomass, catches = np.arange(1, 990) / 1000, np.full(989, CAPACITY / 2), 0
        for year in range(1200):
            biomass = np.maximum(equation(biomass, rates * biomass, r), 0)
            catches += rates * biomass * (year >= 1000) / 200
        return cls(rates, catches, rates[np.argmax(equation(1e-9, 1e-9 * rates, r) < 1e-9)])

    @property
    def best_rate(self) -> float:
        return self.rates[self.catches.argmax()]


def simulate(
    equation: Equation,
    r: float,
    rates: np.ndarray,
    error: float,
    rng: np.random.Generator,
    *,
    quota: bool = False,
) -> pd.DataFrame:
    """From an unfished start, with 10% process noise.

    The rates apply to the true stock; or with `quota`, to the mean of the last three indices, but
    to no more than 1.3 times the true stock.
    """
    biomass, index, catch = np.full((3, len(rates) + 1), CAPACITY)
    for t, rate in enumerate(rates):
        index[t] = biomass[t] * rng.lognormal(0, error)
        believed = index[max(t - 3, 0) : t].mean() if quota and t else biomass[t]
        catch[t] = rate * min(believed, 1.3 * biomass[t])
        biomass[t + 1] = equation(biomass[t], catch[t], r) * rng.lognormal(0, 0.1)
    columns = {"index": CATCHABILITY * index, "catch": catch, "biomass": biomass}
    return pd.DataFrame(columns)[:-1].rename_axis("year").reset_index()


def assess(stock: pd.DataFrame, truth: Truth, noise: Any) -> dict[str, float]:
    fit = hg.Fishery(y="index", catch="catch", time="year", observation_noise=noise).fit(stock)
    try:
        msy, true = fit.msy(), truth.catches.max()
    except hg.DataError:
        return {"answered": 0}
    found = {
        "answered": 1,
        "MSY / truth": msy["median"] / true,
        "error": abs(msy["median"] / true - 1),
        "width": msy["upper"] / msy["lower"],
        "held": msy["lower"] <= true <= msy["upper"],
        "lethal": msy["harvest_rate"] >= truth.lethal_rate,
        "yield kept": np.interp(msy["harvest_rate"], truth.rates, truth.catches) / true,
    }
    if noise == "auto":
        ratios = {
            "B/Bmsy": stock["biomass"] / (true / truth.best_rate),
            "F/Fmsy": stock["catch"] / stock["biomass"] / truth.best_rate,
        }
        for measure, own in fit.status().groupby("measure"):
            inside = ratios[measure].between(own["lower"].to_numpy(), own["upper"].to_numpy())
            found[f"{measure} held"] = inside.mean()
    return found


def show(rows: list[dict[str, Any]]) -> None:
    """Medians of the figures that are ratios, and means of those that are shares."""
    table = pd.DataFrame(rows).set_index(["case", "model"]).astype(float)
    medians = ("MSY / truth", "error", "width", "yield kept")
    how = {name: "median" if name in medians else "mean" for name in table}
    print(table.groupby(["case", "model"], sort=False).agg(how).round(2).to_string(), "\n")


def stocks_of(
    case: str, equation: Equation, history: str, count: int, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """With r from 0.3 to 0.8, 25% error, and 10% scatter in the harvest rate."""
    rows = []
    for r in np.linspace(0.3, 0.8, count):
        truth = Truth.of(equation, r)
        rates = truth.best_rate * np.interp(np.arange(YEARS), *HISTORIES[history])
        rates *= rng.lognormal(0, 0.1, YEARS)
        stock = simulate(equation, r, rates, 0.25, rng, quota="quota" in history)
        rows += [{"case": case, "model": m} | assess(stock, truth, x) for m, x in MODELS.items()]
    return rows


def noisy(count: int, rng: np.random.Generator) -> None:
    history = next(iter(HISTORIES))
    show([x for name, f in EQUATIONS.items() for x in stocks_of(name, f, history, count, rng)])


def histories(count: int, rng: np.random.Generator) -> None:
    ricker = EQUATIONS["Ricker"]
    show([x for name in list(HISTORIES)[1:] for x in stocks_of(name, ricker, name, count, rng)])


def clean(count: int, rng: np.random.Generator) -> None:
    """Ricker stocks without error for 60 years, at harvest rates up to 1.1 times the best."""
    rows = []
    for r in (0.5, 1.5, 3.0):
        truth = Truth.of(EQUATIONS["Ricker"], r)
        for _ in range(max(count // 3, 1)):
            rates = truth.best_rate * rng.uniform(0.1, 1.1, 60)
            stock = simulate(EQUATIONS["Ricker"], r, rates, 0, rng)
            each = {model: assess(stock, truth, noise) for model, noise in MODELS.items()}
            rows += [{"case": f"r = {r}", "model": model} | own for model, own in each.items()]
    show(rows)


def real(count: int, rng: np.random.Generator) -> None:
    """The abalone's published MSY is 889. The true MSY of regions A and B is 6,451."""
    files = {
        "fish_stocks": {"y": "cpue", "catch": "catch", "time": "year", "group": "stock"},
        "ricker_harvest": {"y": "CPUE_index", "catch": "Catch", "time": "Time", "group": "Region"},
    }
    for name, columns in files.items():
        data = pd.read_csv(SHARED / f"data/{name}.csv")
        fit = hg.Fishery(**columns).fit(data)
        found = {stock: fit.msy(group=stock) for stock in data[columns["group"]].unique()}
        print(pd.DataFrame(found).T.round(2).to_string(), "\n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (noisy, histories, clean, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--stocks", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hg.FitWarning)
    for part in arguments.parts:
        parts[part](arguments.stocks, np.random.default_rng(arguments.seed))
