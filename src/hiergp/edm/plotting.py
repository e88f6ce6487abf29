"""The kinds of `fit.plot` that all lag models have."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.base import PlotAxes
from hiergp.data.table import Source, keys_of
from hiergp.edm.results import Drivers, EDMFit, step_model_of
from hiergp.errors import SettingError, require_count
from hiergp.plots.edm import (
    MAX_PANELS,
    SeriesPanel,
    group_colour,
    observed_against_predicted,
    series_panels,
)
from hiergp.plots.interactions import interaction_map, strength_ranges, strengths_in_time
from hiergp.plots.network import network_diagram
from hiergp.plots.scales import is_skewed

_MAX_TIMES_DRAWN = 600  # about one for each pixel of a panel


def plot_fitted(
    fit: EDMFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    target: str | None = None,
    group: Hashable | None = None,
    log: bool | None = None,
) -> Figure:
    table = fit.fitted() if table is None else table
    return plot_series(fit, ax, table, "predicted", target, group, log)


def plot_forecast(
    fit: EDMFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    target: str | None = None,
    group: Hashable | None = None,
    steps: int | None = None,
    until: Any = None,
    drivers: Drivers = None,
    given: "Source | None" = None,
    paths: int = 1000,
    seed: int = 0,
    level: float = 0.95,
    log: bool | None = None,
) -> Figure:
    if table is None:
        steps = 10 if steps is None and until is None else steps
        table = fit.forecast(
            steps, until=until, drivers=drivers, given=given, paths=paths, seed=seed, level=level
        )
    return plot_series(fit, ax, table, "forecast", target, group, log)


def plot_observed(
    fit: EDMFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    target: str | None = None,
    log: bool | None = None,
) -> Figure:
    ordered = in_time_order(fit, fit.cross_validate() if table is None else table)
    by_target = ordered.groupby("target", sort=False)
    names = fit.model._targets if target is None else [step_model_of(fit, target).target]
    tables = {name: by_target.get_group(name) for name in names if name in by_target.groups}
    groups = fit._panel_index.groups
    coloured = 1 < len(groups) <= MAX_PANELS and ordered["code"].max() < len(groups)
    logs = {name: on_log_axis(fit, name, log) for name in tables}
    return observed_against_predicted(tables, ax, log=logs, groups=groups.names if coloured else ())


def plot_interactions(
    fit: EDMFit, ax: PlotAxes, table: pd.DataFrame | None = None, most: int = 30
) -> Figure:
    require_count("most", most)
    strengths = _strengths(fit, table)
    if strengths["target"].nunique() == 1:
        return strength_ranges(strengths, ax, most)
    return interaction_map(_links(strengths), ax)


def plot_network(
    fit: EDMFit, ax: PlotAxes, table: pd.DataFrame | None = None, most: int = 30
) -> Figure:
    require_count("most", most)
    if len(fit.model._columns) < 2:
        raise SettingError("A network needs several responses or predictors. Try 'interactions'.")
    return network_diagram(_links(_strengths(fit, table)), fit.model._targets, ax, most)


def plot_jacobian(
    fit: EDMFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    group: Hashable | None = None,
    most: int = 6,
) -> Figure:
    require_count("most", most)
    strengths = _strengths(fit, table)
    code = strengths["code"].min() if group is None else fit._panel_index.groups.code(group)
    own = strengths[strengths["code"] == code]
    between = own[own["source"] != own["target"]]
    if own["target"].nunique() > 1 and len(between):  # else persistence would fill every panel
        own = between
    keys = [own["target"], own["cause"]]
    strongest = own["standardised"].abs().groupby(keys, sort=False).median().nlargest(most).index
    by_link = own.groupby(keys)
    links = {
        f"{cause} → {target}": with_gaps(by_link.get_group((target, cause)).tail(_MAX_TIMES_DRAWN))
        for target, cause in strongest
    }
    if not links:
        raise SettingError(f"{group!r} has no row with all its lags, so no strengths to draw.")
    return strengths_in_time(links, fit._panel_index.axis.name, ax, group_colour(code))


def plot_series(
    fit: EDMFit,
    ax: PlotAxes,
    table: pd.DataFrame,
    estimate: str,
    target: str | None,
    group: Hashable | None,
    log: bool | None,
) -> Figure:
    """A panel for each response and group of a result table, or for the ones that are named.

    Of many groups, it shows those with the most observations.
    """
    groups = fit._panel_index.groups.extended(keys_of(table, fit._panel_index.columns))[0]
    ordered = in_time_order(fit, table)
    if target is not None:
        ordered = ordered[ordered["target"] == step_model_of(fit, target).target]
    ordered = ordered[
        ordered["code"] >= 0 if group is None else ordered["code"] == groups.code(group)
    ]
    targets = [name for name in fit._panel.columns if name in set(ordered["target"].unique())]
    if not targets:
        raise SettingError("The table has no rows to draw.")
    position = ordered["target"].map({name: number for number, name in enumerate(targets)})
    parts = ordered.groupby(["code", position.rename("position")])
    measured = np.any([~np.isnan(fit._panel.columns[name]) for name in targets], axis=0)
    amount = np.bincount(fit._panel.group[measured], minlength=len(groups))
    best_known = sorted(parts.size().index, key=lambda key: -amount[key[0]])[:MAX_PANELS]
    series = []
    for code, number in sorted(best_known):
        name, part = targets[number], parts.get_group((code, number)).tail(_MAX_TIMES_DRAWN)
        time, observed = part["time"], part.get("observed", np.full(len(part), np.nan))
        if estimate == "forecast":
            rows = np.flatnonzero(fit._panel.group == code)[-max(40, 3 * len(part)) :]
            time = fit._panel_index.axis.plotted(fit._panel.time[rows])
            observed = fit._panel.columns[name][rows]
        title = [name] if len(fit._step_models) > 1 or len(targets) > 1 else []
        if groups.columns:
            title.append(groups.names[code])
        style = group_colour(code), on_log_axis(fit, name, log)
        series.append(
            SeriesPanel(", ".join(title) or None, time, observed, with_gaps(part), *style)
        )
    y = targets[0] if len(targets) == 1 else "Value"
    time_name = fit._panel_index.axis.name
    return series_panels(series, time_name, y, ax, estimate=estimate, total=parts.ngroups)


def on_log_axis(fit: EDMFit, column: str, log: bool | None) -> bool:
    """Decided on all of a column's training values, so that its panels and figures agree."""
    return is_skewed(fit._panel.columns[column]) if log is None else log


def in_time_order(fit: EDMFit, table: pd.DataFrame) -> pd.DataFrame:
    """A result table in time order.

    It gains a group `code`, a `time` to plot, a `target`, and `regular_step`: the place on the
    regular time step, or NaN if there is none.
    """
    axis, time_step = fit._panel_index.axis, fit._panel_index.time_step
    keys = keys_of(table, fit._panel_index.columns)
    times = np.asarray(axis.values(keys))
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    own, times = table.take(order), times[order]  # the one copy of what may be a large table
    own["code"] = fit._panel_index.groups.extended(keys)[1][order]
    own["time"] = axis.plotted(times)
    own["regular_step"] = time_step.position(times) if time_step.regular else np.nan
    if not ("target" in own and own["target"].isin(fit._panel.columns).all()):  # or a user's key
        own["target"] = fit.model._targets[0]
    return own


def with_gaps(series: pd.DataFrame) -> pd.DataFrame:
    """One series from `in_time_order`, with a blank row at each gap so that no line bridges it."""
    series = series.reset_index(drop=True)
    blanks = series.loc[series["regular_step"].diff(-1) < -1.5, ["time"]]
    return pd.concat([series, blanks]).sort_index(kind="stable").reset_index(drop=True)


def _strengths(fit: EDMFit, table: pd.DataFrame | None) -> pd.DataFrame:
    """The Jacobian in the model's order, with each slope's `cause` and `standardised` mean."""
    ordered = in_time_order(fit, fit.jacobian() if table is None else table)
    columns = pd.Index(list(fit._panel.columns))
    source, target = (columns.get_indexer(ordered[side]) for side in ("source", "target"))
    sds = np.array([np.nanstd(values) for values in fit._panel.columns.values()])
    (name, names), (lag, lags) = pd.factorize(ordered["source"]), pd.factorize(ordered["lag"])
    causes = [[f"{x}_{k}" if len(lags) > 1 else str(x) for k in lags] for x in names]
    ordered["cause"] = np.array(causes, dtype=object, ndmin=2)[name, lag]
    # A model of logarithms gives its own, since its slopes in counts are huge near zero.
    if "standardised" not in ordered:
        ordered["standardised"] = ordered["mean"] * sds[source] / sds[target]
    return ordered.take(np.lexsort((ordered["lag"], source, target)))


def _links(strengths: pd.DataFrame) -> pd.DataFrame:
    """For each target and source: its `strength`, and whether that is `uncertain`.

    The strength is the sum over lags of the median through time, since slopes at rare states can
    be huge. A link is uncertain if, at every lag, most of its intervals hold zero.
    """
    holds_zero = (strengths["lower"] <= 0) & (strengths["upper"] >= 0)
    keys = ["target", "source", "lag"]
    by_lag = (
        strengths[[*keys, "standardised"]].assign(holds_zero=holds_zero).groupby(keys, sort=False)
    )
    lags = by_lag[["standardised", "holds_zero"]].median().groupby(["target", "source"], sort=False)
    links = {"strength": lags["standardised"].sum(), "uncertain": lags["holds_zero"].min() > 0.5}
    return pd.DataFrame(links).reset_index()


PLOTS: dict[str, Callable[..., Figure]] = {
    "fitted": plot_fitted,
    "observed": plot_observed,
    "forecast": plot_forecast,
    "interactions": plot_interactions,
    "network": plot_network,
    "jacobian": plot_jacobian,
}
