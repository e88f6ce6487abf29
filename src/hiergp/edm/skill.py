"""Held-out skill against the baselines, in plain words.

With groups, R² is taken within them: their different levels are no achievement of the model.
"""

import math

import numpy as np
import pandas as pd

from hiergp.errors import in_words

_BASELINES = {"persistence": "the last value", "mean": "the mean", "linear": "a linear model"}
_TIE = 0.05


def skill_finding(scores: pd.DataFrame) -> str:
    by_response = _r2_by_response(scores)
    if by_response.isna().any(axis=None):
        return "Too few held-out rows could be predicted to judge the model's skill."
    r2 = by_response.mean()
    baseline, ratio = _best_baseline(r2)
    verdict = "better than every simple baseline"
    if ratio > 1 - _TIE:
        verdict = f"{'worse than' if ratio > 1 + _TIE else 'about as well as'} {baseline}"
    average, measure = (" on average", "mean R²") if len(by_response) > 1 else ("", "R²")
    if "r2_centred" in scores:
        measure += " within groups"
    baselines = in_words([f"{r2[key]:.2f} for {name}" for key, name in _BASELINES.items()])
    return (
        f"On held-out rows the model predicts {verdict}{average}: its "
        f"{measure} is {r2['model']:.2f}, against {baselines}."
    )


def skill_caution(scores: pd.DataFrame) -> str | None:
    by_response = _r2_by_response(scores)
    if by_response.isna().any(axis=None):
        return None
    cautions = []
    shortcomings = by_response.apply(_shortcoming, axis=1)
    phrases = [
        f"{shortcoming} for {in_words(list(own.index))}"
        if len(by_response) > 1
        else str(shortcoming)
        for shortcoming, own in shortcomings.groupby(shortcomings)
    ]
    if phrases:
        cautions.append(
            f"On held-out rows the model {', and '.join(phrases)}. Those forecasts and strengths "
            "carry little weight; other lags or drivers may help."
        )
    own = scores[scores.index.get_level_values("method") == "model"]
    coverage = np.average(own["coverage"], weights=own["n"])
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


def _shortcoming(r2: pd.Series) -> str | None:
    baseline, ratio = _best_baseline(r2)
    if ratio > 1 + _TIE:
        return f"loses to {baseline}"
    unskilled = r2["model"] < _TIE or 1 - r2["model"] > (1 - _TIE) * (1 - r2["mean"])
    return "explains almost nothing" if unskilled else None


def _best_baseline(r2: pd.Series) -> tuple[str, float]:
    """The best baseline, and the model's squared error as a multiple of its."""
    best = r2.drop("model").idxmax()
    return _BASELINES[best], (1 - r2["model"]) / max(1 - r2[best], 1e-12)
