"""Whether a lag model can be believed, in plain words.

With groups, R² is taken within them: their different levels are no achievement of the model.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hiergp.data.panel import Panel
from hiergp.errors import in_words

_BASELINES = {"persistence": "the last value", "mean": "the mean", "linear": "a linear model"}
_TIE = 0.05
_UNEQUAL = 5.0


def skill_finding(scores: pd.DataFrame) -> str:
    each = _r2_by_response(scores)
    if each.isna().any(axis=None):
        return "Too few held-out rows could be predicted to judge the model's skill."
    r2 = each.mean()
    rival, ratio = _rival(r2)
    verdict = "better than every simple baseline"
    if ratio > 1 - _TIE:
        verdict = f"{'worse than' if ratio > 1 + _TIE else 'about as well as'} {rival}"
    several, within = len(each) > 1, " within groups" * ("r2_centred" in scores)
    baselines = in_words([f"{r2[key]:.2f} for {name}" for key, name in _BASELINES.items()])
    return (
        f"On held-out rows the model predicts {verdict}{' on average' * several}: its "
        f"{'mean ' * several}R²{within} is {r2['model']:.2f}, against {baselines}."
    )


def skill_caution(scores: pd.DataFrame) -> str | None:
    each = _r2_by_response(scores)
    if each.isna().any(axis=None):
        return None
    cautions = []
    faults = each.apply(_fault, axis=1)
    said = [
        f"{fault}{f' for {in_words(list(own.index))}' * (len(each) > 1)}"
        for fault, own in faults.groupby(faults)
    ]
    if said:
        cautions.append(
            f"On held-out rows the model {', and '.join(said)}. Those forecasts and strengths "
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


def size_cautions(panel: Panel, targets: Sequence[str]) -> list[str]:
    """For a fit that puts groups of very different size on one scale."""
    if len(panel.panel_index.groups) < 2:
        return []
    by_group = pd.DataFrame({name: panel.columns[name] for name in targets}).groupby(panel.group)
    spreads = by_group.std().where(lambda sd: (sd > 0) & (by_group.count() >= 10))
    large = spreads.quantile(0.9, interpolation="higher")
    ratios = large / spreads.quantile(0.1, interpolation="lower")
    if not (ratios > _UNEQUAL).any():
        return []
    return [
        f"The groups differ {ratios.max():.0f}-fold in the spread of {ratios.idxmax()}, so the "
        "largest rule the fit, and what it says of the others may be wrong. Unless size itself "
        "shapes the dynamics, set the scaling to 'local'."
    ]


def _r2_by_response(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each response, and a column for each method."""
    r2 = scores["r2_centred" if "r2_centred" in scores else "r2"]
    return r2.unstack() if r2.index.nlevels > 1 else r2.to_frame().T


def _fault(r2: pd.Series) -> str | None:
    rival, ratio = _rival(r2)
    if ratio > 1 + _TIE:
        return f"loses to {rival}"
    idle = r2["model"] < _TIE or 1 - r2["model"] > (1 - _TIE) * (1 - r2["mean"])
    return "explains almost nothing" if idle else None


def _rival(r2: pd.Series) -> tuple[str, float]:
    """The best baseline, and the model's squared error as a multiple of its."""
    best = r2.drop("model").idxmax()
    return _BASELINES[best], (1 - r2["model"]) / max(1 - r2[best], 1e-12)
