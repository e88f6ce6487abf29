"""The figures of a trajectory fit. Those that take a `table` draw it in place of computing one."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp._utils.arrays import FloatArray
from hiergp.base import PlotAxes
from hiergp.data.table import Source, Table
from hiergp.errors import SettingError, require_choice
from hiergp.gp.hierarchical.inputs import runs
from hiergp.inference.sampling import Method
from hiergp.plots import posterior as posterior_plots
from hiergp.plots import trajectories as curve_plots
from hiergp.plots.edm import SeriesPanel, observed_against_predicted, series_panels
from hiergp.plots.trajectories import Curve
from hiergp.trajectories.backtest import HoldOut
from hiergp.trajectories.design import Design, Time, Times
from hiergp.trajectories.functionals import NADIR_QUANTITIES, NadirQuantity
from hiergp.trajectories.query import IDs, Label, Query
from hiergp.trajectories.results import (
    ContrastKind,
    TrajectoryFit,
    default_contrast,
    transformed_name,
)


def plot_population(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    times: Times | None = None,
    given: Source | None = None,
    level: float = 0.95,
) -> Figure:
    """Each arm's curve over its individuals' readings; dashed once half of them have left."""
    if table is None:
        table = fit.population(times, given=given, level=level)
    design, observations = fit._design, fit._design.observations
    last_visits = Query.of(design, fit._curves).last
    starts, counts = runs(observations.visits.individual)
    x = design.axis.plotted(observations.visits.time)
    curves = []
    for arm, curve in enumerate(_curves(design, table)):
        in_arm = observations.visits.arm[starts] == arm
        spans = map(slice, starts[in_arm], (starts + counts)[in_arm])
        readings = [(x[rows], observations.y[rows]) for rows in spans]
        end = last_visits[arm] if times is None else np.inf
        shown = design.axis.values(Table(curve.table)) <= end
        part = curve.table[shown]
        solid = 2 * part["followed"] >= in_arm.sum()
        curves.append(Curve(curve.name, curve.x[shown], part, solid, readings))
    return curve_plots.lines(
        curves, design.axis.name, fit.model.y, ax, legend=_legend(design, table)
    )


def plot_individuals(
    fit: TrajectoryFit,
    ax: PlotAxes,
    individuals: IDs | None = None,
    given: Source | None = None,
    until: Time | None = None,
    level: float = 0.95,
    most: int = 9,
) -> Figure:
    """The curves of those named, or of `most` who are spread evenly through the cohort."""
    design, axis = fit._design, fit._design.axis
    if individuals is None and given is None:
        query = Query.of(design, fit._curves, individuals=True)
        order = np.argsort(query.codes.arm, kind="stable")
        evenly = np.linspace(0, len(order) - 1, min(len(order), most)).astype(int)
        query = query.take(order[evenly])
    else:
        query = Query.of(design, fit._curves, individuals, given)
    inputs, observations = query.plotting_grid(design.time_value(until)), query.observations
    predictive = query.curves.predictive(inputs.flat(), include_noise=False)
    table, size = pd.DataFrame(predictive.summary(level)), inputs.time.shape[1]
    panels = []
    for index, name in enumerate(_names(design, query.keys)):
        rows = observations.visits.individual == query.codes.individual[index]
        curve = table[index * size :][:size].assign(time=axis.plotted(inputs.time[index]))
        x = axis.plotted(observations.visits.time[rows])
        panels.append(SeriesPanel(name, x, observations.y[rows], curve))
    return series_panels(panels, axis.name, fit.model.y, ax)


def plot_contrast(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    arm: Label | None = None,
    reference: Label | None = None,
    scale: ContrastKind | None = None,
    times: Times | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> Figure:
    """`arm`, or else every arm, against `reference`, which by default is the control."""
    if reference is None:
        reference = fit.reference_arm()
    scale = scale or default_contrast(fit)
    if table is None and arm is None:
        table = fit.contrasts(reference, times, kind=scale, level=level, seed=seed)
    elif table is None:
        table = fit.contrast(arm, reference, times, kind=scale, level=level, seed=seed)
    design, arms = fit._design, fit._design.individuals.arms
    curves = _curves(design, table)
    x, y = design.axis.name, f"{scale.capitalize()} of typical {fit.model.y}"
    against = f"against {arms.names[arms.code(reference)]}"
    if len(curves) > 1:
        no_effect = 1.0 if scale == "ratio" else 0.0
        return curve_plots.lines(curves, x, y, ax, legend=against, reference_line=no_effect)
    name = curves[0].name if arm is None else arm
    curve = curves[0]._replace(name=f"{name} {against}")
    return curve_plots.contrast(curve, x, y, scale == "ratio", ax)


def plot_effects(fit: TrajectoryFit, ax: PlotAxes, level: float = 0.95) -> Figure:
    table, x = fit.effects(level=level), f"Change in {transformed_name(fit)}"
    return curve_plots.intervals(list(table["covariate"]), table, x, ax, reference_line=0)


def plot_slope(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    times: Times | None = None,
    individuals: IDs | None = None,
    given: Source | None = None,
    relative: bool = False,
    window: float | None = None,
    level: float = 0.95,
) -> Figure:
    if table is None:
        table = fit.slope(
            times,
            individuals=individuals,
            given=given,
            relative=relative,
            window=window,
            level=level,
        )
    design = fit._design
    rate = "Relative growth rate" if relative else "Growth rate"
    y, legend = f"{rate} of {fit.model.y}", _legend(design, table)
    return curve_plots.lines(
        _curves(design, table), design.axis.name, y, ax, legend=legend, reference_line=0
    )


def plot_nadir(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    quantity: NadirQuantity = "time",
    individuals: IDs | None = None,
    given: Source | None = None,
    until: Time | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> Figure:
    require_choice("quantity", quantity, NADIR_QUANTITIES)
    if table is None:
        table = fit.nadir(individuals=individuals, given=given, until=until, level=level, seed=seed)
    table = table[table["quantity"] == quantity]
    labels = {"time": _elapsed_label(fit._design), "value": fit.model.y, "depth": "Share lost"}
    x = f"{labels[quantity]} at the nadir"
    return curve_plots.intervals(_names(fit._design, table), table, x, ax)


def plot_regrowth(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    above_nadir: float = 0.2,
    individuals: IDs | None = None,
    given: Source | None = None,
    until: Time | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> Figure:
    if table is None:
        table = fit.regrowth(
            above_nadir, individuals=individuals, given=given, until=until, level=level, seed=seed
        )
    x = f"{_elapsed_label(fit._design)} at regrowth"
    return curve_plots.intervals(_names(fit._design, table), table, x, ax)


def plot_crossing(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    by: Times | None = None,
    above_nadir: float | None = None,
    above: float | None = None,
    below: float | None = None,
    individuals: IDs | None = None,
    given: Source | None = None,
    seed: int = 0,
) -> Figure:
    if table is None:
        table = fit.crossing(
            by,
            above_nadir=above_nadir,
            above=above,
            below=below,
            individuals=individuals,
            given=given,
            seed=seed,
        )
    design = fit._design
    y, legend = "Probability of having crossed", _legend(design, table)
    return curve_plots.lines(
        _curves(design, table), design.axis.name, y, ax, legend=legend, centre="probability"
    )


def plot_backtest(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    last: int = 1,
    hold_out: HoldOut | None = None,
    folds: int | None = None,
    known: int | None = None,
    landmark: Time | None = None,
    method: Method | None = None,
    level: float = 0.95,
) -> Figure:
    if table is None:
        table = fit.backtest(
            last,
            hold_out=hold_out,
            folds=folds,
            known=known,
            landmark=landmark,
            method=method,
            level=level,
        )
    return observed_against_predicted({fit.model.y: table}, ax)


def plot_predictive_check(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    prior: bool = False,
    count: int = 200,
    level: float = 0.95,
    seed: int = 0,
) -> Figure:
    if table is None:
        table = fit.predictive_check(prior=prior, count=count, level=level, seed=seed)
    parts = table[table["statistic"].str.startswith("percentile")].groupby("statistic")
    curves = [Curve(str(name), _plotted_times(fit._design, part), part) for name, part in parts]
    return curve_plots.predictive_check(curves, fit._design.axis.name, fit.model.y, ax)


def plot_posterior(fit: TrajectoryFit, ax: PlotAxes) -> Figure:
    return posterior_plots.densities(_parameter_draws(fit), fit._resolved.parameters.priors, ax)


def plot_traces(fit: TrajectoryFit, ax: PlotAxes) -> Figure:
    return posterior_plots.traces(_parameter_draws(fit), ax)


PLOTS = {
    "population": plot_population,
    "individuals": plot_individuals,
    "contrast": plot_contrast,
    "effects": plot_effects,
    "slope": plot_slope,
    "nadir": plot_nadir,
    "regrowth": plot_regrowth,
    "crossing": plot_crossing,
    "backtest": plot_backtest,
    "predictive_check": plot_predictive_check,
    "posterior": plot_posterior,
    "traces": plot_traces,
}


def _parameter_draws(fit: TrajectoryFit) -> dict[str, FloatArray]:
    posterior = fit._posterior
    if posterior.method == "map":
        raise SettingError("A mode has no draws to plot. Fit with method='auto' or 'nuts'.")
    return {name: posterior.values[..., index] for index, name in enumerate(posterior.names)}


def _elapsed_label(design: Design) -> str:
    return "Days from the start" if design.axis.dated else design.axis.name


def _plotted_times(design: Design, table: pd.DataFrame) -> np.ndarray:
    return design.axis.plotted(design.axis.values(Table(table)))


def _key_columns(design: Design, table: pd.DataFrame) -> list[str]:
    """The group and arm columns that a result table has."""
    columns = dict.fromkeys([*design.individuals.ids.columns, *design.individuals.arms.columns])
    return [name for name in columns if name in table]


def _legend(design: Design, table: pd.DataFrame) -> str:
    return ", ".join(_key_columns(design, table))


def _names(design: Design, table: pd.DataFrame) -> list[str]:
    labels = table[_key_columns(design, table)].astype(str).to_numpy()
    return [", ".join(row) or "typical" for row in labels]


def _curves(design: Design, table: pd.DataFrame) -> list[Curve]:
    """One for each arm or individual in a result table."""
    if columns := _key_columns(design, table):
        codes = table.groupby(columns, sort=False, observed=True).ngroup().to_numpy()
    else:
        codes = np.zeros(len(table), dtype=np.intp)
    starts, counts = runs(codes)
    names, x = _names(design, table.iloc[starts]), _plotted_times(design, table)
    spans = zip(names, map(slice, starts, starts + counts), strict=True)
    return [Curve(name, x[rows], table.iloc[rows]) for name, rows in spans]
