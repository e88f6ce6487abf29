"""The figures of a trajectory fit. Those that take a `table` draw it in place of computing one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp._utils.arrays import FloatArray
from hiergp.base import PlotAxes
from hiergp.data.table import Source
from hiergp.data.time_axis import Time
from hiergp.errors import SettingError, require_choice, require_count
from hiergp.gp.hierarchical.inputs import runs
from hiergp.inference.sampling import Method
from hiergp.plots import posterior as posterior_plots
from hiergp.plots import responses as response_plots
from hiergp.plots import trajectories as curve_plots
from hiergp.plots.arms import MOST_TOGETHER, AxisScale, Group
from hiergp.plots.base import BLUE
from hiergp.plots.scales import is_skewed
from hiergp.plots.trajectories import Curve
from hiergp.trajectories.backtest import HoldOut
from hiergp.trajectories.design import Design, Times
from hiergp.trajectories.efficacy import Measure
from hiergp.trajectories.formatting import (
    default_contrast,
    format_number,
    format_time,
    transformed_name,
)
from hiergp.trajectories.functionals import NADIR_QUANTITIES, NadirQuantity
from hiergp.trajectories.key_columns import arms_of, labels_of, times_of
from hiergp.trajectories.plot_data import (
    arm_names,
    as_curves,
    as_groups,
    colours_of_arms,
    control_first,
    is_of_individuals,
    legend_title,
    plotted_times,
    row_names,
    while_followed,
)
from hiergp.trajectories.query import IDs, Label, Query, visit_means
from hiergp.trajectories.responses import CATEGORIES, LIMITS, Criteria, from_baseline
from hiergp.trajectories.results import ContrastKind, TrajectoryFit
from hiergp.trajectories.synergy import SynergyModel
from hiergp.trajectories.thresholds import require_one_sign

_MOST_PANELS = 24  # more would not be legible on a page
_MEASURE_LABELS = {
    "t_over_c": "T/C",
    "tgi": "Tumour growth inhibition",
    "auc_ratio": "Ratio of areas under the curve",
    "growth_rate": "Growth rate",
    "doubling_time": "Doubling time",
    "growth_delay": "Growth delay",
}


def plot_population(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    times: Times | None = None,
    given: Source | None = None,
    level: float = 0.95,
    log: bool | None = None,
    within: str | None = None,
) -> Figure:
    """Each arm's curve over its individuals' readings; dashed once half of them have left."""
    if table is None:
        table = fit.population(times, given=given, level=level, within=within)
    design, observations = fit._design, fit._design.observations
    if times is None:
        table = while_followed(fit, table)
    if is_of_individuals(design, table):  # or of a level's groups
        scale = _size_scale(fit, log)
        scale = replace(scale, widest=(scale.widest[0], observations.y.max()))
        return _lines(design, table, fit.model.y, ax, scale)
    starts, counts = runs(observations.visits.individual)
    x, curves = design.axis.plotted(observations.visits.time), []
    for curve in as_curves(design, table):
        arm = arms_of(design, curve.table)[0]
        in_arm = observations.visits.arm[starts] == arm
        spans = map(slice, starts[in_arm], (starts + counts)[in_arm])
        readings = [(x[rows], observations.y[rows]) for rows in spans]
        solid = 2 * curve.table["followed"] >= in_arm.sum()
        curves.append(curve._replace(solid=solid, individuals=readings))
    labels = design.axis.name, fit.model.y, legend_title(design, table)
    control = curves[0] if len(curves) == observations.arm_count else None
    return curve_plots.lines(curves, *labels, ax, scale=_size_scale(fit, log), backdrop=control)


def plot_individuals(
    fit: TrajectoryFit,
    ax: PlotAxes,
    individuals: IDs | None = None,
    given: Source | None = None,
    until: Time | None = None,
    level: float = 0.95,
    most: int = 9,
    log: bool | None = None,
) -> Figure:
    """The curves of those named, or of `most` who are spread evenly through the cohort."""
    require_count("most", most)
    design, axis = fit._design, fit._design.axis
    if individuals is None and given is None:
        query = Query.of(design, fit._curves, individuals=True)
        order = np.argsort(query.codes.arm, kind="stable")
        evenly = np.linspace(0, len(order) - 1, min(len(order), most)).astype(int)
        query = query.take(order[evenly])
    else:
        query = Query.of(design, fit._curves, individuals, given)
    total = len(query.keys)
    query = query.take(np.arange(min(total, _MOST_PANELS)))
    inputs, observations = query.plotting_grid(design.time_value(until)), query.observations
    predictive = query.curves.predictive(inputs.flat(), include_noise=False)
    table, size = pd.DataFrame(predictive.summary(level)), inputs.time.shape[1]
    colours, curves = colours_of_arms(design), []
    outliers = fit._resolved.outliers
    errors = observations.among(np.empty((0, 3)) if outliers is None else outliers)
    for index, name in enumerate(row_names(design, query.keys)):
        rows = observations.visits.individual == query.codes.individual[index]
        readings = axis.plotted(observations.visits.time[rows]), observations.y[rows]
        x, part = axis.plotted(inputs.time[index]), table[index * size :][:size]
        colour = colours[query.codes.arm[index]]
        curves.append(Curve(name, colour, x, part, individuals=[readings], errors=errors[rows]))
    scale = _size_scale(fit, log)
    return curve_plots.individuals(curves, axis.name, fit.model.y, ax, scale=scale, total=total)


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
    log: bool | None = None,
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
    control = arms.code(reference)
    if labels_of(design, table).empty and (arm is not None or len(arms) == 2):
        code = 1 - control if arm is None else arms.code(arm)
        table = table.assign(**arms.keys(np.array([code])).iloc[0])
    if scale == "difference" and log:
        raise SettingError("A difference has no log axis. Draw the ratio, or leave out log.")
    axis = AxisScale.of_ratios(log) if scale == "ratio" else AxisScale(reference=0)
    y = f"{scale.capitalize()} of typical {fit.model.y}"
    against = f"against {arm_names(design)[control]}"
    curves = as_curves(design, table)
    if ax is None and MOST_TOGETHER < len(curves) == len(arms) - 1:  # panels keep their places
        curves.insert(0, Curve(f"{arm_names(design)[control]} (reference)", None))
    return curve_plots.comparisons(curves, design.axis.name, y, against, ax, axis)


def plot_synergy(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    combination: Label | None = None,
    first: Label | None = None,
    second: Label | None = None,
    times: Times | None = None,
    model: SynergyModel = "bliss",
    reference: Label | None = None,
    level: float = 0.95,
    seed: int = 0,
    log: bool | None = None,
) -> Figure:
    if table is None:
        table = fit.synergy(
            combination,
            first,
            second,
            times,
            model=model,
            reference=reference,
            level=level,
            seed=seed,
        )
    against = "against Bliss independence" if model == "bliss" else "against the best single agent"
    labels = fit._design.axis.name, "Observed / expected size", against
    return curve_plots.comparisons(
        as_curves(fit._design, table), *labels, ax, AxisScale.of_ratios(log)
    )


def plot_efficacy(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    measure: Measure | None = None,
    reference: Label | None = None,
    at: Time | None = None,
    start: Time | None = None,
    size: float | None = None,
    level: float = 0.95,
    seed: int = 0,
    log: bool | None = None,
) -> Figure:
    """One measure for each arm, at the last time in the table."""
    if table is None:
        table = fit.efficacy(reference, at, start=start, size=size, level=level, seed=seed)
    design, measure = fit._design, measure or table["measure"].iloc[0]
    require_choice("measure", measure, table["measure"].unique().tolist())
    times = times_of(design, table)
    table = table[(table["measure"] == measure) & (times == times.max())]
    x = _MEASURE_LABELS[measure]
    if measure != "growth_delay":
        preposition = "at" if measure in ("t_over_c", "tgi") else "to"
        x += f" {preposition} {format_time(design, times.max())}"
    if measure in ("t_over_c", "auc_ratio"):
        scale = AxisScale.of_ratios(log)
    elif measure == "doubling_time":
        scale = AxisScale(log=bool(log))
    else:
        scale = AxisScale(reference=0)
    return curve_plots.intervals(as_groups(design, table), x, ax, scale)


def plot_effects(fit: TrajectoryFit, ax: PlotAxes, level: float = 0.95) -> Figure:
    table, x = fit.effects(level=level), f"Change in {transformed_name(fit)}"
    group = Group("", BLUE, list(table["covariate"]), table)
    return curve_plots.intervals([group], x, ax, AxisScale(reference=0))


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
    if times is None:
        table = while_followed(fit, table)
    y = f"{'Relative growth rate' if relative else 'Growth rate'} of {fit.model.y}"
    return _lines(fit._design, table, y, ax, AxisScale(reference=0))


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
    log: bool | None = None,
) -> Figure:
    require_choice("quantity", quantity, NADIR_QUANTITIES)
    if table is None:
        table = fit.nadir(individuals=individuals, given=given, until=until, level=level, seed=seed)
    table = table[table["quantity"] == quantity]
    labels = {"time": _elapsed_label(fit._design), "value": fit.model.y, "depth": "Share lost"}
    scale = _size_scale(fit, log) if quantity == "value" else AxisScale()
    x = f"{labels[quantity]} at the nadir"
    return curve_plots.intervals(as_groups(fit._design, table), x, ax, scale)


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
    return curve_plots.intervals(as_groups(fit._design, table), x, ax, AxisScale())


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
    whose = "the typical curve" if "kaplan_meier" in table else "it"
    y = f"Chance that {whose} has {_passing(above_nadir, above, below)}"
    table = table.assign(median=table["probability"]).drop(columns="kaplan_meier", errors="ignore")
    return _lines(fit._design, table, y, ax, AxisScale.of_shares())


def plot_share_crossed(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    by: Times | None = None,
    above_nadir: float | None = None,
    above: float | None = None,
    below: float | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> Figure:
    """Dashed where nobody is left at risk."""
    if table is None:
        table = fit.share_crossed(
            by, above_nadir=above_nadir, above=above, below=below, level=level, seed=seed
        )
    table = table.assign(median=table["mean"])  # the median moves in steps of one individual
    table.loc[table["mean"] < 0.005, "upper"] = 0  # like a Kaplan-Meier band, from the first event
    y = f"Share that has {_passing(above_nadir, above, below)}"
    design = fit._design
    curves = [c._replace(solid=c.table["kaplan_meier"].notna()) for c in as_curves(design, table)]
    labels = design.axis.name, y, legend_title(design, table)
    return curve_plots.lines(curves, *labels, ax, scale=AxisScale.of_shares())


def plot_waterfall(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    criteria: Criteria = "mrecist",
    start: Time | None = None,
    after: float | None = None,
    min_increase: float = 0.0,
) -> Figure:
    """Each individual's best response by its readings."""
    if table is None:
        table = fit.responses(criteria, start=start, after=after, min_increase=min_increase)
    limits = LIMITS[
        "recist" if table["category"].isin(CATEGORIES["recist"][:-1]).any() else "mrecist"
    ]
    return response_plots.waterfall(as_groups(fit._design, table), fit.model.y, limits, ax)


def plot_spider(
    fit: TrajectoryFit, ax: PlotAxes, start: Time | None = None, log: bool | None = None
) -> Figure:
    """Each individual's readings against its baseline: in per cent, or on a log axis as a ratio."""
    design = fit._design
    require_one_sign(fit._resolved, "A change from baseline", "Draw the population.")
    values, visits = visit_means(design.observations.without(fit._resolved.outliers))
    series: list[list[tuple[Any, Any]]] = [[] for _ in design.individuals.arms.names]
    for first, count in zip(*from_baseline(visits, design.time_value(start)), strict=True):
        if values[first] > 0:
            rows = slice(first, first + count)
            elapsed = visits.time[rows] - visits.time[first]
            series[visits.arm[first]].append((elapsed, values[rows] / values[first]))
    ratios = np.concatenate([[1.0], *(ratio for arm in series for _, ratio in arm)])
    if log is None:
        log = bool(np.quantile(ratios, 0.95) > 4)  # falls would be lost beside such growth
    if log:
        y, scale = (
            f"{fit.model.y} relative to baseline",
            AxisScale.of_sizes(ratios, True, reference=1),
        )
    else:
        y, scale = f"Change in {fit.model.y} from baseline (%)", AxisScale(reference=0)
        series = [[(x, 100 * (ratio - 1)) for x, ratio in arm] for arm in series]
    arms = design.individuals.arms
    curves = [
        Curve(name, colour, individuals=own)
        for name, colour, own in zip(
            arm_names(design), colours_of_arms(design), series, strict=True
        )
    ]
    curves = control_first(design, curves, range(len(curves)))
    x = "Days from baseline" if design.axis.dated else f"{design.axis.name} from baseline"
    return curve_plots.lines(curves, x, y, ", ".join(arms.columns), ax, scale=scale)


def plot_response_rates(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    criteria: Criteria = "mrecist",
    start: Time | None = None,
    after: float | None = None,
    min_increase: float = 0.0,
) -> Figure:
    if table is None:
        table = fit.response_rates(criteria, start=start, after=after, min_increase=min_increase)
    return response_plots.rates(as_groups(fit._design, table), ax)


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
    log: bool | None = None,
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
    parts = table.groupby("forecasting", sort=False) if "forecasting" in table else [("", table)]
    panels = {str(name): as_groups(fit._design, part) for name, part in parts}
    return curve_plots.backtest(panels, fit.model.y, ax, _size_scale(fit, log))


def plot_predictive_check(
    fit: TrajectoryFit,
    ax: PlotAxes,
    table: pd.DataFrame | None = None,
    prior: bool = False,
    count: int = 200,
    level: float = 0.95,
    seed: int = 0,
    log: bool | None = None,
) -> Figure:
    if table is None:
        table = fit.predictive_check(prior=prior, count=count, level=level, seed=seed)
    parts = table[table["statistic"].str.startswith("percentile")].groupby("statistic")
    design = fit._design
    curves = [Curve(str(name), None, plotted_times(design, part), part) for name, part in parts]
    scale = _size_scale(fit, log)
    return curve_plots.predictive_check(curves, design.axis.name, fit.model.y, ax, scale)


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
    "share_crossed": plot_share_crossed,
    "efficacy": plot_efficacy,
    "synergy": plot_synergy,
    "waterfall": plot_waterfall,
    "spider": plot_spider,
    "response_rates": plot_response_rates,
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


def _passing(above_nadir: float | None, above: float | None, below: float | None) -> str:
    if above is not None:
        return f"passed {format_number(above, 6)}"
    if below is not None:
        return f"fallen below {format_number(below, 6)}"
    return "crossed" if above_nadir is None else f"regrown by {above_nadir:.0%}"


def _size_scale(fit: TrajectoryFit, log: bool | None) -> AxisScale:
    """The same in every figure of a study."""
    readings = fit._design.observations.y
    if log:
        require_one_sign(fit._resolved, "A log axis", "Leave out log.")
    return AxisScale.of_sizes(readings, is_skewed(readings) if log is None else log)


def _lines(design: Design, table: pd.DataFrame, y: str, ax: PlotAxes, scale: AxisScale) -> Figure:
    """A curve for each arm or individual. Many individuals are thin lines, named by their arm."""
    curves, legend = as_curves(design, table), legend_title(design, table)
    if is_of_individuals(design, table) and len(curves) > MOST_TOGETHER:
        curves, legend = [], ", ".join(design.individuals.arms.columns)
        for group in as_groups(design, table):
            own = [(curve.x, curve.table["median"]) for curve in as_curves(design, group.table)]
            curves.append(Curve(group.name, group.colour, individuals=own))
    return curve_plots.lines(curves, design.axis.name, y, legend, ax, scale=scale)
