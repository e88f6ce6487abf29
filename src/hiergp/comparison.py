"""Models side by side, on the same held-out rows."""

from collections.abc import Mapping
from functools import partial, reduce
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from hiergp.base import Fit
from hiergp.data.table import Source
from hiergp.errors import DataError, SettingError, require_choice
from hiergp.parallel import parallel_map
from hiergp.scoring import score


def compare(*models: Any, table: Source = None, **validation: Any) -> pd.DataFrame:
    """Rank fits by held-out CRPS, best first, with the baselines after them.

    Pass the fits, a list of them, or {name: fit}. Specifications do too, with the `table` to fit.
    `validation` goes to each fit's `backtest` or `cross_validate`. Only rows that every model
    predicts are scored. `crps_gap` is the distance behind the best model, and `gap_se` its
    standard error if the rows are independent. Several responses are ranked one by one. Lag models
    with groups also get `r2_centred`, and `steps_ahead` if they do not all look equally far.
    """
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
        target: _ranked({name: rows.iloc[places] for name, rows in held.items()}, specifications)
        for target, places in first.groupby(level="response", sort=False).indices.items()
    }
    return pd.concat(ranks, names=["target"]) if len(ranks) > 1 else ranks.popitem()[1]


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        listed = [models] if isinstance(models, Fit) else list(models)
        kinds = [type(getattr(each, "model", each)).__name__ for each in listed]
        named = {
            f"{kind} {place}" if kinds.count(kind) > 1 else kind: model
            for place, (kind, model) in enumerate(zip(kinds, listed, strict=True), start=1)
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
    asked: Any = fit
    validate = asked.backtest if hasattr(fit, "backtest") else asked.cross_validate
    for name in validation:
        require_choice(f"An option of {validate.__name__}", name, [*signature(validate).parameters])
    rows = validate(**validation)
    y = asked.model.y if isinstance(asked.model.y, str) else asked.model.y[0]
    if hasattr(fit, "panel_index"):
        keys = [rows[column].astype(str) for column in asked.panel_index.columns]
    else:
        keys = [rows.index if hasattr(fit, "backtest") else np.arange(len(rows))]
    index = pd.MultiIndex.from_arrays([rows.get("target", [y] * len(rows)), *keys])
    rows = rows.set_axis(index.set_names(["response", *range(len(keys))]))
    return rows.dropna(subset=["mean", "observed"])


def _ranked(held: Mapping[str, pd.DataFrame], models: Mapping[str, Any]) -> pd.DataFrame:
    leads = {name: model.lead for name, model in models.items() if hasattr(model, "lead")}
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
