"""Models side by side, on the same held-out rows."""

from collections.abc import Iterable, Mapping
from functools import partial, reduce
from inspect import signature
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd

from hiergp.base import Fit
from hiergp.data.table import Source
from hiergp.edm.model import LagModel
from hiergp.edm.results import EDMFit
from hiergp.errors import DataError, SettingError, require_choice
from hiergp.inference.sampling import Method
from hiergp.parallel import parallel_map
from hiergp.scoring import score


class Specification(Protocol):
    """Any model before it is fitted."""

    def fit(self, table: Source, *, seed: int | None = None) -> Fit: ...


Model: TypeAlias = Fit | Specification


def compare(
    *models: Model | Iterable[Model] | Mapping[str, Model],
    table: "Source | None" = None,
    scheme: Literal["forward", "loo", "lto", "sequential"] | None = None,
    exclude: int | None = None,
    share: float | None = None,
    folds: int | None = None,
    last: int | None = None,
    hold_out: Literal["visits", "individuals"] | None = None,
    known: int | None = None,
    method: Method | None = None,
    level: float | None = None,
) -> pd.DataFrame:
    """Rank models by their CRPS on the same held-out rows.

    The options go to each fit's `backtest` (trajectories) or `cross_validate` (other models), and
    default as they do there. Only rows that every model predicts are scored.

    Parameters
    ----------
    *models : fits or specifications
        Given one by one, as a list, or as ``{name: model}``.
    table : table or path, optional
        The data to fit any specifications to.
    scheme : "forward", "loo", "lto" or "sequential", optional
        For lag models: which rows are held out.
    exclude : int, optional
        For lag models: further time steps to hide on each side.
    share : float, optional
        For lag models: the last share of the times, which "forward" scores.
    folds : int, optional
        The number of folds, of times or of individuals.
    last : int, optional
        For trajectories: how many of each individual's last visits are held out.
    hold_out : "visits" or "individuals", optional
        For trajectories: what is held out.
    known : int, optional
        For trajectories: how many first visits of a held-out individual are known.
    method : "map", "auto" or "nuts", optional
        For trajectories: how each refit is made.
    level : float, optional
        The probability of the intervals whose coverage is scored.

    Returns
    -------
    pandas.DataFrame
        The scores of each model, best first, and then of the baselines. `crps_gap` is the distance
        behind the best model, and `gap_se` its standard error if the rows are independent. Several
        responses are ranked one by one. Lag models also get `r2_centred` if they have groups, and
        `steps_ahead` if they do not all look equally far.

    Examples
    --------
    >>> import hiergp as hg
    >>> models = {f"E = {E}": hg.GPEDM(y="x", time="time", E=E) for E in (1, 2)}
    >>> hg.compare(models, table=hg.simulate.henon(60), scheme="loo").index[0]
    'E = 2'
    """
    options = {
        "scheme": scheme,
        "exclude": exclude,
        "share": share,
        "folds": folds,
        "last": last,
        "hold_out": hold_out,
        "known": known,
        "method": method,
        "level": level,
    }
    validation = {name: value for name, value in options.items() if value is not None}
    named = _named(models[0] if len(models) == 1 and not hasattr(models[0], "y") else models)
    run = partial(_held_out, table, validation)
    held = dict(zip(named, parallel_map(run, named.values(), "Comparing"), strict=True))
    common = reduce(pd.Index.intersection, (rows.index for rows in held.values()))
    held = {name: rows.loc[common] for name, rows in held.items()}
    first = next(iter(held.values()))
    if first.empty or not all(
        np.allclose(t["observed"], first["observed"], atol=0) for t in held.values()
    ):
        raise DataError(
            "These fits have no held-out rows in common, or differ in what was observed. "
            "Fit them to the same response of the same table, with its rows in the same order and "
            "with the same detection limit."
        )
    specifications = {name: getattr(each, "model", each) for name, each in named.items()}
    ranks = {
        target: _ranked({name: rows.iloc[positions] for name, rows in held.items()}, specifications)
        for target, positions in first.groupby(level="response", sort=False).indices.items()
    }
    return pd.concat(ranks, names=["target"]) if len(ranks) > 1 else ranks.popitem()[1]


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        listed = [models] if isinstance(models, Fit) else list(models)
        kinds = [type(getattr(each, "model", each)).__name__ for each in listed]
        named = {
            f"{kind} {number}" if kinds.count(kind) > 1 else kind: model
            for number, (kind, model) in enumerate(zip(kinds, listed, strict=True), start=1)
        }
    if not named or not all(hasattr(getattr(m, "model", m), "fit") for m in named.values()):
        raise SettingError("compare takes fits, or specifications with table=.")
    return named


def _held_out(table: Source, validation: Mapping[str, Any], fit: Any) -> pd.DataFrame:
    """The scored rows, indexed by what makes them the same row for every model."""
    if not isinstance(fit, Fit):
        if table is None:
            raise SettingError("Specifications need data: pass table=, or fit them first.")
        fit = fit.fit(table, seed=0)
    any_fit: Any = fit
    validate = any_fit.backtest if hasattr(fit, "backtest") else any_fit.cross_validate
    for name in validation:
        require_choice(f"An option of {validate.__name__}", name, [*signature(validate).parameters])
    rows = validate(**validation)
    y = any_fit.model.y if isinstance(any_fit.model.y, str) else any_fit.model.y[0]
    if isinstance(fit, EDMFit):
        keys = [rows[column].astype(str) for column in fit._panel_index.columns]
    else:
        keys = [rows.index if hasattr(fit, "backtest") else np.arange(len(rows))]
    index = pd.MultiIndex.from_arrays([rows.get("target", [y] * len(rows)), *keys])
    rows = rows.set_axis(index.set_names(["response", *range(len(keys))]))
    return rows.dropna(subset=["mean", "observed"])


def _ranked(held: Mapping[str, pd.DataFrame], models: Mapping[str, Any]) -> pd.DataFrame:
    leads = {name: model._lead for name, model in models.items() if isinstance(model, LagModel)}
    scores = {
        name: score(rows, within=models[name].group if name in leads else None)
        for name, rows in held.items()
    }
    ranks = pd.DataFrame({name: own.loc["model"] for name, own in scores.items()}).T
    ranks = ranks.sort_values(["crps", "rmse"], kind="stable")
    best = ranks.index[0]
    gaps = pd.DataFrame({name: rows["crps"] - held[best]["crps"] for name, rows in held.items()})
    ranks = ranks.assign(crps_gap=gaps.mean(), gap_se=gaps.sem())
    baselines = scores[best].drop("model").add_suffix(" (baseline)", axis=0)
    if len(set(leads.values())) > 1:
        ranks.insert(0, "steps_ahead", pd.Series(leads))
        baselines["steps_ahead"] = leads.get(best)
    return pd.concat([ranks, baselines]).astype({"n": int}).rename_axis("model")
