"""A test of whether the next value depends nonlinearly on the past, for every lag model.

The null is a linear autoregression on some scale: the values, their roots, logs or normal scores.
On each scale, curved terms are added to the regression and tested (after Tsay 1986). The dynamics
are nonlinear only if every scale fails, so the largest p counts. No estimate of the fitted model is
used, only its lags.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr, ndtri

from hiergp._utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    orthonormal_basis,
    spaced_positions,
)
from hiergp.data.lags import Lag, TrainingSet, by_visit, training_set
from hiergp.data.panel import Panel
from hiergp.edm.baselines import seasonal_waves
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.season import find_season
from hiergp.errors import in_words, require_between

# More rows would add time, and find curvature too slight to matter.
_MOST_ROWS = 1000
_FEWEST_ROWS = 12  # a level, a lag, a trend and a cubic leave six degrees of freedom
_ROWS_PER_TERM = 5  # the usual least for a regression
_LEAST_SHARE_OF_ROWS = 0.6  # a further lag is not worth losing more rows to gaps
_MOST_LAGS = 30  # each is one more test to correct for
_OWN_LAGS = 4  # measurement error gives a linear series a long memory, which these take up
_DEGREE = 3  # a hump and an S-shape; more terms would cost power
_MOST_HARMONICS = 6  # for monthly data, an effect for each month
_ROUNDING = 1e-7  # of standardised values
_RANKED = "normal scores"


class CurvedTerms(NamedTuple):
    """Columns that are tested together, with their weight in Bonferroni's correction."""

    predictor: str
    weight: float
    columns: FloatArray


class ScaleTest(NamedTuple):
    """The test on one scale, and the curved terms that do most there."""

    scale: str | None = None
    predictor: str | None = None
    gain: float = np.nan
    p_value: float = np.nan


def nonlinearity_table(
    panel: Panel, step_models: Sequence[OneStepModel], season: float | None, significance: float
) -> pd.DataFrame:
    """A row for each response. Without a `season`, any that the data show is allowed for."""
    require_between("significance", significance, 0, 1)
    responses = [step_model.target for step_model in step_models]
    rows = [_test_response(panel, step_model, responses, season) for step_model in step_models]
    table = pd.DataFrame(rows, index=pd.Index(responses, name="target"))
    return table.assign(supported=table["p_value"] <= significance)


def nonlinearity_finding(table: pd.DataFrame) -> str:
    """The result of `nonlinearity_table`, in words."""
    found, untested = table[table["supported"]], table.index[table["p_value"].isna()]
    others = table.drop(index=[*found.index, *untested])
    sentences = []
    if len(found):
        gain = f"{'at least ' if len(found) > 1 else ''}{found['gain'].min():.0%}"
        sentences.append(
            f"The dynamics of {in_words(list(found.index))} are nonlinear: curved terms explain "
            f"{gain} of the variance that a linear model leaves ({_p_text(found['p_value'])})."
        )
    if len(others):
        p = f" ({_p_text(others['p_value'])})" if len(others) == 1 else ""
        names = in_words(list(others.index))
        sentences.append(f"A linear or log-linear model is not ruled out for {names}{p}.")
    if len(untested):
        sentences.append(
            f"Too few rows are complete to test {in_words(list(untested))} for nonlinearity."
        )
    return " ".join(sentences)


def _p_text(p_values: pd.Series) -> str:
    if p_values.max() < 0.001:
        return "p < 0.001"
    return f"p {'up to' if len(p_values) > 1 else '='} {p_values.max():.2g}"


def _test_response(
    panel: Panel, step_model: OneStepModel, responses: Sequence[str], season: float | None
) -> dict[str, Any]:
    target, lags = step_model.target, _candidate_lags(panel, step_model)
    panel = _sample(panel, target, lags)
    lags, rows = _usable(panel, target, lags) if len(panel) else (lags, np.arange(0))
    if len(rows) < _FEWEST_ROWS:
        return {"rows": len(rows), "season": np.nan} | ScaleTest()._asdict()
    scales = dict(_scales(panel, responses))
    if season is None and panel.panel_index.time_step.regular:
        series = scales[_RANKED].take(~np.isnan(panel.columns[target]))
        season = find_season(series, series.columns[target])
    examples = {name: training_set(own, target, lags).take(rows) for name, own in scales.items()}
    curves = _curved_terms(examples[_RANKED], lags)
    tests = [_test_on_scale(name, own, season, curves) for name, own in examples.items()]
    most_linear = max(tests, key=lambda test: test.p_value)
    return {"rows": len(rows), "season": season or np.nan} | most_linear._asdict()


def _candidate_lags(panel: Panel, step_model: OneStepModel) -> list[Lag]:
    """The response's latest lags and the model's own, nearest first."""
    regular = panel.panel_index.time_step.regular
    own = [Lag(step_model.target, k + 1, "step" if regular else "visit") for k in range(_OWN_LAGS)]
    lags = dict.fromkeys([*own, *(lag for lag in step_model.lags if lag.dynamic)])
    return sorted(lags, key=lambda lag: max(lag.lag, 1))[:_MOST_LAGS]


def _sample(panel: Panel, target: str, lags: Sequence[Lag]) -> Panel:
    """The columns in use, for groups whose response varies: of a large panel, some groups' ends."""
    panel = replace(panel, columns={lag.column: panel.columns[lag.column] for lag in lags})
    by_group = pd.Series(panel.columns[target]).groupby(panel.group)
    counts = by_group.count()[by_group.max() > by_group.min()]
    wanted = max(int(2 * _MOST_ROWS * len(counts) / max(counts.sum(), 1)), 10)
    groups = counts.index[spaced_positions(len(counts), wanted)]
    later_values = pd.Series(~np.isnan(panel.columns[target]))[::-1].groupby(panel.group[::-1])
    recent = later_values.cumsum().to_numpy()[::-1] <= 2 * _MOST_ROWS
    return panel.take(np.isin(panel.group, groups) & recent)


def _usable(panel: Panel, target: str, lags: list[Lag]) -> tuple[list[Lag], IntArray]:
    """As many of the lags as there are rows to fit without losing most, and the complete rows."""
    examples = training_set(panel, target, lags)
    complete = np.logical_and.accumulate(~np.isnan(examples.values), axis=1)
    complete &= ~np.isnan(examples.y)[:, None]
    if not panel.panel_index.time_step.regular:
        complete &= _at_usual_interval(panel, target)[:, None]
    counts = complete.sum(axis=0)
    enough = (counts >= _LEAST_SHARE_OF_ROWS * counts[0]) & (
        counts >= _ROWS_PER_TERM * (np.arange(len(lags)) + 2)
    )
    kept = max(int(enough.sum()), 1)
    rows = np.flatnonzero(complete[:, kept - 1])
    return lags[:kept], rows[spaced_positions(len(rows), _MOST_ROWS)]


def _at_usual_interval(panel: Panel, target: str) -> BoolArray:
    """If most visits share one interval, those alone: each other interval has another map."""
    lags = by_visit([Lag(target, 1)])
    latest = pd.Series(training_set(panel, target, lags).values[:, -1])
    usual = np.isclose(latest, latest.median())
    return usual if usual.mean() > 0.5 else np.ones(len(panel), dtype=bool)


def _scales(panel: Panel, responses: Sequence[str]) -> Iterator[tuple[str, Panel]]:
    """The panel on each scale, standardised within groups. Signed columns get no root or log."""
    frame = pd.DataFrame(panel.columns)
    unsigned = [name for name, own in panel.columns.items() if not (own < 0).any()]

    def standardised(transform: Callable[[Any], Any], names: Sequence[str]) -> Panel:
        values = pd.DataFrame(
            {name: transform(own) if name in names else own for name, own in panel.columns.items()}
        )
        by_group = values.groupby(panel.group)
        sd = by_group.transform("std")
        return with_columns((values - by_group.transform("mean")) / sd.where(sd > 0, np.inf))

    def with_columns(values: pd.DataFrame) -> Panel:
        return replace(panel, columns=dict(zip(panel.columns, values.to_numpy().T, strict=True)))

    yield "raw", standardised(np.asarray, [])
    if unsigned:
        yield "sqrt", standardised(np.sqrt, unsigned)
        yield "log", standardised(_shifted_log, unsigned)
    if 0 < len(logged := [name for name in unsigned if name in responses]) < len(unsigned):
        yield "log, with raw drivers", standardised(_shifted_log, logged)
    by_group = frame.groupby(panel.group)
    yield _RANKED, with_columns(ndtri((by_group.rank() - 0.5) / by_group.transform("count")))


def _shifted_log(values: FloatArray) -> FloatArray:
    """If there are zeros, the least positive value is added first."""
    positive = values[values > 0]
    shift = (positive.min() if positive.size else 1) if (values == 0).any() else 0
    return np.log(values + shift)


def _curved_terms(ranked: TrainingSet, lags: Sequence[Lag]) -> list[CurvedTerms]:
    """A cubic in each lag, and products of the nearest. On ranks, no extreme row has leverage.

    A column's older lags get less weight, so that trying them costs the latest little power.
    """
    ranks, depth, terms = 2 * ndtr(ranked.values.T) - 1, Counter[str](), []
    for lag, rank in zip(lags, ranks, strict=True):
        depth[lag.column] += 1
        cubic = np.polynomial.legendre.legvander(rank, _DEGREE)[:, 1:]
        terms.append(CurvedTerms(lag.name, depth[lag.column] ** -2, cubic))
    # Four lags have six products, which need many rows.
    nearest = ranks[: 4 if len(ranked) > 12 * _ROWS_PER_TERM else 2]
    if products := [a * b for a, b in combinations(nearest, 2)]:
        terms.append(CurvedTerms("products of lags", 1 / 4, np.column_stack(products)))
    return terms


def _test_on_scale(
    scale: str, examples: TrainingSet, season: float | None, curves: Sequence[CurvedTerms]
) -> ScaleTest:
    linear = _linear_basis(examples, season)
    residuals, leverage = examples.y - linear @ (linear.T @ examples.y), np.vecdot(linear, linear)
    best, total_weight = ScaleTest(scale, None, 0.0, 1.0), sum(x.weight for x in curves)
    if np.sqrt(np.mean(residuals**2)) < _ROUNDING:
        return best
    for predictor, weight, columns in curves:
        added = orthonormal_basis(columns - linear @ (linear.T @ columns))
        gain, p = _f_test(residuals, leverage, added)
        if (corrected := p * total_weight / weight) < best.p_value:
            best = ScaleTest(scale, predictor, gain, corrected)
    return best


def _f_test(residuals: FloatArray, leverage: FloatArray, added: FloatArray) -> tuple[float, float]:
    """The adjusted partial R² of orthonormal columns `added` to a regression, and their p-value.

    The classical F test errs if the noise varies, and the sandwich (HC2) one if rows are few. The
    smaller statistic is safe in both cases.
    """
    terms = added.shape[1]
    freedom = len(residuals) - round(leverage.sum()) - terms
    if not terms or freedom < 2:
        return 0.0, 1.0
    effects = added.T @ residuals
    squares = (residuals - added @ effects) ** 2 + _ROUNDING**2
    variance = squares.sum() / freedom
    row_variances = squares / np.maximum(1 - leverage - np.vecdot(added, added), _ROUNDING)
    sandwich = effects @ np.linalg.solve(added.T * row_variances @ added, effects)
    statistic = min(effects @ effects / variance, sandwich) / terms
    gain = 1 - variance * (freedom + terms) / (residuals @ residuals)
    return float(gain), float(fdtrc(terms, freedom, statistic))


def _linear_basis(examples: TrainingSet, season: float | None) -> FloatArray:
    """Level, lags, trend and season. Each group also has its own, as far as its rows allow."""
    rows, lags = len(examples), examples.values
    harmonics = min(int(season // 2), _MOST_HARMONICS, rows // _FEWEST_ROWS) if season else 0
    waves = seasonal_waves(examples.step, season or 1, harmonics)
    time = (examples.step - examples.step.mean()) / (np.ptp(examples.step) or 1)
    shared = np.column_stack([np.ones(rows), lags[:, 0], time, lags[:, 1:], waves])
    columns = [shared]
    if len(groups := np.unique(examples.group)) > 1:
        for inside in examples.group == groups[:, None]:
            columns.append(shared[:, : max(inside.sum() // _ROWS_PER_TERM, 1)] * inside[:, None])
    return orthonormal_basis(np.hstack(columns))
