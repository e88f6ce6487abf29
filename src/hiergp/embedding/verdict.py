"""Held-out scores in plain words. Several responses are judged by their mean."""

import math

import pandas as pd

from hiergp.errors import in_words

_BASELINES = {"persistence": "the last value", "mean": "the mean", "linear": "a linear model"}
_TIE = 0.05


def skill_finding(scores: pd.DataFrame) -> str:
    r2 = _mean(scores, "r2")
    if r2.isna().any():
        return "Too few held-out rows could be predicted to judge the model's skill."
    rival, ratio = _rival(r2)
    verdict = "better than every simple baseline"
    if ratio > 1 - _TIE:
        verdict = f"{'worse than' if ratio > 1 + _TIE else 'about as well as'} {rival}"
    baselines = in_words([f"{r2[key]:.2f} for {name}" for key, name in _BASELINES.items()])
    return (
        f"On held-out rows the model predicts {verdict}: its {'mean ' * (scores.index.nlevels > 1)}"
        f"R² is {r2['model']:.2f}, against {baselines}."
    )


def skill_caution(scores: pd.DataFrame) -> str | None:
    r2, coverage = _mean(scores, "r2"), _mean(scores, "coverage")["model"]
    if r2.isna().any():
        return None
    cautions = []
    rival, ratio = _rival(r2)
    if ratio > 1 + _TIE or (r2["model"] < 0.05 and ratio > 1 - _TIE):
        cautions.append(
            f"The model predicts held-out rows no better than {rival}, so its forecasts and "
            "strengths carry little weight. Try a season, other lags or transformed predictors."
        )
    rows = (
        scores["n"].xs("model", level="method").sum()
        if scores.index.nlevels > 1
        else scores.loc["model", "n"]
    )
    if coverage < 0.9 - 2 * math.sqrt(0.09 / rows):
        cautions.append(
            f"The 95% intervals held only {coverage:.0%} of the held-out values. The dynamics or "
            "the noise may have changed with time; treat the intervals as too narrow."
        )
    return " ".join(cautions) or None


def _mean(scores: pd.DataFrame, column: str) -> pd.Series:
    return scores[column].groupby(level="method", sort=False).mean()


def _rival(r2: pd.Series) -> tuple[str, float]:
    """The best baseline, and the model's squared error as a multiple of its."""
    best = r2.drop("model").idxmax()
    return _BASELINES[best], (1 - r2["model"]) / max(1 - r2[best], 1e-12)
