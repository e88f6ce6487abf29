"""Held-out skill against the baselines, in plain words.

With groups, R² is taken within them: their different levels are no achievement of the model. The
model beats or loses to a baseline only if a paired test of their squared errors says so, since a
few large values can decide an R².
"""

import math

import numpy as np
import pandas as pd
from scipy.special import stdtr

from hiergp.errors import in_words
from hiergp.scoring import BASELINE

_BASELINES = {"persistence": "the last value", "mean": "the mean", "linear": "a linear model"}
_NEGLIGIBLE = 0.05  # an R², or a share of the squared error, that changes no decision
_ALPHA = 0.1  # two-sided, so each of "better" and "worse" is wrongly said of 5% of equals


def skill_finding(scores: pd.DataFrame, held: pd.DataFrame) -> str:
    """`scores` are those of `held`, a table from `cross_validate`."""
    by_response = _r2_by_response(scores)
    if by_response.isna().any(axis=None):
        return "Too few held-out rows could be predicted to judge the model's skill."
    r2, several = by_response.mean(), len(by_response) > 1
    responses = [own for _, own in held.groupby("target")] if several else [held]
    baseline, outcome = _against_best_baseline(r2, responses)
    verdict = {
        "wins": "better than every simple baseline",
        "loses": f"worse than {baseline}",
        "ties": f"neither clearly better nor clearly worse than {baseline}",
    }[outcome]
    average, measure = (" on average", "mean R²") if several else ("", "R²")
    if "r2_centred" in scores:
        measure += " within groups"
    baselines = in_words([f"{r2[key]:.2f} for {name}" for key, name in _BASELINES.items()])
    caveat = ""
    if outcome == "ties" and abs(r2["model"] - r2.drop("model").max()) > _NEGLIGIBLE:
        caveat = " Their errors vary so much from row to row that the gap could be chance."
    return (
        f"On held-out rows the model predicts {verdict}{average}: its "
        f"{measure} is {r2['model']:.2f}, against {baselines}.{caveat}"
    )


def skill_caution(scores: pd.DataFrame, held: pd.DataFrame) -> str | None:
    by_response = _r2_by_response(scores)
    if by_response.isna().any(axis=None):
        return None
    cautions = []
    rows = dict(list(held.groupby("target"))) if len(by_response) > 1 else {}
    shortcomings = by_response.apply(lambda r2: _shortcoming(r2, rows.get(r2.name, held)), axis=1)
    phrases = [
        f"{shortcoming} for {in_words(list(own.index))}"
        if len(by_response) > 1
        else str(shortcoming)
        for shortcoming, own in shortcomings.groupby(shortcomings)
    ]
    if phrases:
        cautions.append(
            f"On held-out rows the model {', and '.join(phrases)}. Go by a forecast's interval, "
            "not its centre, and give the strengths little weight. Other lags or drivers may help."
        )
    own = scores[scores.index.get_level_values("method") == "model"]
    coverage = np.average(own["coverage"], weights=own["n"])
    # Only if it lies two binomial standard errors under 90%, as a slight shortfall is harmless.
    if coverage < 0.9 - 2 * math.sqrt(0.09 / own["n"].sum()):
        cautions.append(
            f"The 95% intervals held only {coverage:.0%} of the held-out values. The dynamics or "
            "the noise may have changed with time; treat the intervals as too narrow."
        )
    return " ".join(cautions) or None


def _r2_by_response(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each response, and a column for each method."""
    r2 = scores["r2_centred" if "r2_centred" in scores else "r2"]
    return r2.unstack() if r2.index.nlevels > 1 else r2.to_frame().T


def _shortcoming(r2: pd.Series, held: pd.DataFrame) -> str | None:
    baseline, outcome = _against_best_baseline(r2, [held])
    if outcome == "loses":
        return f"loses to {baseline}"
    unskilled = r2["model"] < _NEGLIGIBLE or 1 - r2["model"] > (1 - _NEGLIGIBLE) * (1 - r2["mean"])
    return "explains almost nothing" if unskilled else None


def _against_best_baseline(r2: pd.Series, responses: list[pd.DataFrame]) -> tuple[str, str]:
    """The best baseline's name, and whether the model "wins", "loses" or "ties" against it."""
    best = str(r2.drop("model").idxmax())
    ratio = (1 - r2["model"]) / max(1 - r2[best], 1e-12)
    excess = np.concatenate([_excess_errors(held, best) for held in responses])
    if abs(ratio - 1) <= _NEGLIGIBLE or not _t_test(excess) < _ALPHA:
        return _BASELINES[best], "ties"
    return _BASELINES[best], "loses" if ratio > 1 else "wins"


def _excess_errors(held: pd.DataFrame, baseline: str) -> pd.Series:
    """Each row's squared error less the baseline's, on a scale that all responses share."""
    errors = held[["mean", BASELINE + baseline]].sub(held["observed"], axis=0).dropna() ** 2
    return (errors["mean"] - errors[BASELINE + baseline]) / (errors.mean(axis=None) or 1)


def _t_test(values: np.ndarray) -> float:
    """The two-sided p-value for a mean of zero. SciPy's own test is slow to import."""
    if len(values) < 2:
        return np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        t = values.mean() / values.std(ddof=1) * np.sqrt(len(values))
    return float(2 * stdtr(len(values) - 1, -abs(t)))
