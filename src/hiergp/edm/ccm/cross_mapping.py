"""Cross mapping of one pair: its random libraries, its surrogates and its result columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray, spaced_positions
from hiergp._utils.memory import require_memory
from hiergp._utils.random import job_rng
from hiergp.data.lags import Lag, States, require_usable
from hiergp.data.panel import Panel
from hiergp.edm._native.cross_map import CrossMapSkill, StoredNeighbours, cross_map, pearson
from hiergp.edm.ccm.significance import CycleBaselines, LinkTests, window_lags
from hiergp.edm.ccm.surrogates import NULLS, NullModel, surrogates
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.scaling import ScalingName, scaled_column
from hiergp.edm.season import find_season
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.errors import (
    DataError,
    SettingError,
    require_between,
    require_choice,
    require_count,
    require_within_limit,
)
from hiergp.parallel import core_count
from hiergp.predictive import summarise_draws

MOST_ROWS_ESTIMATED = 2000  # they give a correlation to about 0.02
MOST_ESTIMATES = 2e12  # a job that would run for hours is refused
_SIZES = 10  # enough to draw a curve
_FEWEST_SURROGATES = 19  # for a p-value of 0.05
_SMALL_LIBRARIES_TESTED = 8  # each must estimate every surrogate, so more would be slow


@dataclass(frozen=True)
class CCMSettings:
    """The settings of `ccm` that every pair shares."""

    tau: int
    lag: int
    sizes: Sequence[int] | None
    samples: int
    exclude: int
    surrogates: int
    null: NullModel
    season: float | None
    level: float
    seed: int

    def __post_init__(self) -> None:
        require_count("lag", self.lag, least=-1000)
        require_count("samples", self.samples)
        require_count("exclude", self.exclude, least=0)
        require_count("surrogates", self.surrogates, least=0)
        if 0 < self.surrogates < _FEWEST_SURROGATES:
            raise SettingError(
                f"With {self.surrogates} surrogates no link could pass a 5% test. Ask for at least "
                f"{_FEWEST_SURROGATES}, or for 0 to skip the tests."
            )
        require_choice("null", self.null, NULLS)
        require_between("level", self.level, 0, 1)
        if self.season is not None:
            require_between("season", self.season, 1.99)
            if self.null not in ("auto", "seasonal"):
                raise SettingError(f"The null {self.null!r} has no season. Use 'seasonal'.")
        if self.sizes is not None:
            for size in np.ravel(self.sizes).tolist() or [None]:
                require_count("Each library size", size, least=3)

    def require_capacity(self, rows: int, pairs: int) -> None:
        libraries = self.samples * (_SIZES if self.sizes is None else np.size(self.sizes))
        each = rows * (2.0 * libraries + 16 * self.samples + 96 * self.surrogates) + 2e3 * libraries
        require_memory(
            each * min(pairs, core_count()),
            f"Cross mapping {rows:,} rows with {libraries:,} libraries",
            "Ask for fewer samples, library sizes or surrogates.",
        )
        # Each state is compared with every row, and estimated from each library and surrogate.
        for_each_state = rows + libraries + 2 * self.surrogates * (_SMALL_LIBRARIES_TESTED + 4)
        require_within_limit(
            float(pairs) * min(rows, MOST_ROWS_ESTIMATED) * for_each_state,
            MOST_ESTIMATES,
            f"Cross mapping {pairs:,} pairs of {rows:,} rows",
            "distances and estimates",
            "Use fewer columns, targets or rows, or fewer samples or surrogates.",
        )

    def cross_map_pair(self, panel: Panel, job: tuple[str, str, int]) -> dict[str, Any]:
        """The result columns of one pair."""
        source, target, E = job
        lags = [Lag(target, k * self.tau - self.lag) for k in range(E)]
        library = NeighbourLibrary.of(panel, source, lags, group_scaling(panel))
        require_usable(panel, library.training_set, source, lags, E + 4)
        library.require_rows_beyond(self.exclude)
        rng, rows = job_rng(self.seed, source, target), len(library)
        sizes = self._sizes(rows, E)
        members = _random_libraries(rows, sizes, self.samples, rng)
        curve = CrossMapSkill(library.y[:, None], np.vstack(members), E)
        series = panel.take(~np.isnan(panel.columns[source]))
        values, kinds, null = self._with_surrogates(series, source, rng)
        test_sizes = [rows, _small_library_size(rows, E), E + 2]
        test_libraries = _random_libraries(rows, test_sizes, _SMALL_LIBRARIES_TESTED, rng)
        full, small, smallest = (StoredNeighbours(each, E) for each in test_libraries)
        library_sets, baselines = [curve, full, small], None
        if null.startswith("seasonal"):
            delays = np.arange(1, window_lags(E, self.tau, self.lag).max() + 1)
            baselines = CycleBaselines(
                smallest, _delayed_correlation(panel, source, target, delays)
            )
            library_sets.append(smallest)
        queries = spaced_positions(rows, MOST_ROWS_ESTIMATED)
        exclusion = library.exclusion(
            library.training_set.take(queries), Holdout("loo", self.exclude)
        )
        cross_map(library.x, queries, exclusion, *library_sets)
        source_rows = self._source_rows(series, library.training_set, E)
        same_step = _same_step_correlation(series, source, target)
        tests = LinkTests(values, kinds, source_rows, full, small, same_step, baselines)
        columns: dict[str, Any] = {"source": source, "target": target, "library_size": sizes}
        columns |= self._by_size(curve.skill()[:, 0], members) | {"E": E, "rows": rows}
        columns |= tests.timing() | tests.p_values()
        when = f" (rho at lag {self.lag})" if self.lag else ""
        columns |= {"null": null, "hypothesis": f"{source} drives {target}{when}"}
        return {name: np.broadcast_to(value, len(sizes)) for name, value in columns.items()}

    def _source_rows(self, series: Panel, states: States, E: int) -> IntArray:
        """Where in `series` the source is, for each window and state."""
        steps = states.step + self.lag - window_lags(E, self.tau, self.lag)[..., None]
        return series.find(states.group, steps)

    def _sizes(self, rows: int, E: int) -> IntArray:
        if self.sizes is not None:
            return np.unique(np.minimum(self.sizes, rows))
        return np.unique(
            np.geomspace(_small_library_size(rows, E), rows, _SIZES).round().astype(int)
        )

    def _by_size(self, skill: FloatArray, members: list[BoolArray]) -> dict[str, Any]:
        parts = np.split(skill, np.cumsum([len(each) for each in members])[:-1])
        draws = np.column_stack([np.resize(part, self.samples) for part in parts])
        summary = summarise_draws(draws, self.level)
        return {"rho": summary["mean"]} | {name: summary[name] for name in ("sd", "lower", "upper")}

    def _with_surrogates(
        self, series: Panel, source: str, rng: np.random.Generator
    ) -> tuple[FloatArray, int, str]:
        """The source and its surrogates as centred columns; how many kinds; and those in words."""
        values, season = scaled_column(series, source, group_scaling(series)), self.season
        values -= values.mean()
        if not self.surrogates:
            return values[:, None], 0, "none"
        if season is None and self.null in ("auto", "seasonal"):
            season = find_season(series, values)
        if season is None and self.null == "seasonal":
            raise DataError(f"Column {source!r} shows no clear cycle. Give its steps as season.")
        drawn = surrogates(series, values, self.null, season, self.surrogates, rng)
        kind = "shuffle" if self.null == "shuffle" else "phase"
        null = f"seasonal ({season:.4g} steps)" if season else kind
        return np.ascontiguousarray(np.vstack([values, *drawn]).T), len(drawn), null


def _same_step_correlation(series: Panel, source: str, target: str) -> float:
    """Of the two at the same step, within groups."""
    return float(pearson(*(scaled_column(series, name, "local") for name in (target, source))))


def _delayed_correlation(panel: Panel, source: str, target: str, delays: IntArray) -> float:
    """The largest size of the source's correlation with the target at these delays."""
    cause, effect = (scaled_column(panel, name, "local") for name in (source, target))
    rows = np.flatnonzero(~np.isnan(cause))
    rows = rows[spaced_positions(len(rows), MOST_ROWS_ESTIMATED)]
    later = panel.find(panel.group[rows], panel.step[rows] + delays[:, None])
    return float(np.abs(pearson(np.append(effect, np.nan)[later], cause[rows])).max())


def group_scaling(panel: Panel) -> ScalingName:
    """Unscaled, a state would give away its group's level, which says nothing of causes."""
    return "local" if len(panel.panel_index.groups) > 1 else "none"


def _small_library_size(rows: int, E: int) -> int:
    return max(3, min(2 * (E + 1), rows // 2))


def _random_libraries(
    rows: int, sizes: Sequence[int] | IntArray, samples: int, rng: np.random.Generator
) -> list[BoolArray]:
    """For each size, (libraries, rows) memberships. There is only one library of every row."""
    ranks = rng.permuted(np.tile(np.arange(rows), (samples, 1)), axis=1)
    return [ranks[: 1 if size == rows else samples] < size for size in sizes]
