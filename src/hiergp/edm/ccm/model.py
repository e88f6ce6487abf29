"""Convergent cross mapping (Sugihara et al. 2012): does one variable drive another?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray, spaced_positions
from hiergp._utils.memory import require_memory
from hiergp._utils.random import job_rng, resolve_seed
from hiergp.data.lags import Lag, States, require_usable
from hiergp.data.panel import Panel
from hiergp.data.table import Names, Source, as_names
from hiergp.edm._native.cross_map import CrossMapSkill, StoredNeighbours, cross_map, pearson
from hiergp.edm.ccm.significance import CycleBaselines, LinkTests, window_lags
from hiergp.edm.ccm.surrogates import NULLS, NullModel, surrogates
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.model import Embedding
from hiergp.edm.outliers import outlier_caution
from hiergp.edm.scaling import ScalingName, scaled_column
from hiergp.edm.season import find_season
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.simplex import Simplex
from hiergp.errors import (
    DataError,
    SettingError,
    require_between,
    require_choice,
    require_count,
    require_within_limit,
)
from hiergp.parallel import core_count, parallel_map
from hiergp.predictive import summarise_draws

MOST_ROWS_ESTIMATED = 2000
MOST_PAIRS = 250_000
MOST_ESTIMATES = 2e12
_SIZES = 10
_FEWEST_SURROGATES = 19
_SMALL_LIBRARIES_TESTED = 8


def ccm(
    table: Source,
    columns: Names,
    *,
    time: Names | None = None,
    group: Names | None = None,
    targets: Names | None = None,
    E: int | Literal["auto"] = "auto",
    tau: int = 1,
    lag: int = 0,
    library_sizes: Sequence[int] | None = None,
    samples: int = 100,
    exclude: int = 0,
    surrogates: int = 199,
    null: NullModel = "auto",
    season: float | None = None,
    level: float = 0.95,
    keep_outliers: bool = False,
    seed: int | None = None,
) -> pd.DataFrame:
    """Test which variables drive which, by convergent cross mapping.

    If a source drives a target, the target's lags can estimate the source, and better from a larger
    library (Sugihara et al. 2012). The tests search delays of up to 4 `tau`, and `lag`.

    Parameters
    ----------
    table : DataFrame, dict of columns, or path
        The data, with a row for each time and group.
    columns : str or list of str
        The proposed causes. Each is tested against each other one, or against each of `targets`.
    time : str or list of str, optional
        The time column, or columns such as year and month. By default, the frame's date index.
    group : str or list of str, optional
        The columns that name each series. Groups share one library, after each is standardised.
    targets : str or list of str, optional
        The proposed effects. By default, `columns`.
    E : int or "auto", default "auto"
        Lags of the target in a state. "auto" takes each target's best for Simplex, and at least 2.
    tau : int, default 1
        Time steps between lags.
    lag : int, default 0
        Time steps by which the source leads the target's latest value, in ``rho``.
    library_sizes : list of int, optional
        The numbers of rows in a library. By default, up to ten sizes from very few to all rows.
    samples : int, default 100
        Random libraries of each size, drawn without replacement.
    exclude : int, default 0
        Time steps left out on each side of the row that is estimated.
    surrogates : int, default 199
        Surrogates of the source, of each kind: at least 19, or 0 to skip the tests.
    null : {"auto", "seasonal", "phase", "shuffle"}, default "auto"
        What surrogates keep: "phase" the trend and autocorrelation, "seasonal" a cycle too, and
        "shuffle" only the values. "auto" is seasonal if there is a season, and otherwise phase.
    season : float, optional
        Time steps in a seasonal cycle. By default, taken from the dates or the source's spectrum.
    level : float, default 0.95
        The fraction of the random libraries whose skill lies between ``lower`` and ``upper``.
    keep_outliers : bool, default False
        Use even a value that looks like a gross error, which is otherwise read as missing.
    seed : int, optional
        Fixes the libraries and the surrogates.

    Returns
    -------
    DataFrame
        A row for each pair and ``library_size``, with these columns.

        - ``source``, ``target``, ``hypothesis``: the proposed cause, its effect, and both in words.
        - ``rho``, ``sd``, ``lower``, ``upper``: the skill's mean and variation among libraries.
        - ``p_value``, ``p_convergence``: tests of the full library's best skill, and of its rise
          from a very small library.
        - ``rho_after``, ``rho_before``, ``rho_same_step``: the skill of the target's later values,
          that of its earlier ones, and the plain correlation.
        - ``timely``: whether ``rho_after`` beats the plain correlation, and is not clearly below
          ``rho_before``.
        - ``E``, ``null``, ``rows``, ``left_out``: the settings used, and the rows used and not.
        - ``caution``: only if values were read as missing, which and where.

    See Also
    --------
    ccm_summary : A verdict for each pair.
    ccm_plot : Skill against library size.
    ccm_report : Both, as an HTML page.

    Examples
    --------
    Temperature moves next year's stock of fish, and not the reverse.

    >>> import numpy as np
    >>> import hiergp as hg
    >>> temp, fish = np.random.default_rng(1).normal(size=150), np.ones(150)
    >>> for t in range(1, 150):
    ...     fish[t] = fish[t - 1] * np.exp(2 * (1 - fish[t - 1]) + 0.2 * temp[t - 1])
    >>> lake = {"year": range(150), "temp": temp, "fish": fish}
    >>> links = hg.ccm(lake, ["temp", "fish"], time="year", seed=1)
    >>> hg.ccm_summary(links)["supported"].to_dict()
    {'temp drives fish': True, 'fish drives temp': False}
    """
    names = _distinct_names(columns)
    effects = _distinct_names(columns if targets is None else targets)
    require_within_limit(
        len(names) * len(effects) - len(set(names) & set(effects)),
        MOST_PAIRS,
        f"Cross mapping {len(names):,} columns",
        "pairs",
        "Choose fewer columns, or name the effects of interest as targets.",
    )
    embedding = Embedding(
        y=_distinct_names(names + effects),
        x=names,
        time=time,
        group=group,
        E=E,
        tau=tau,
        keep_outliers=keep_outliers,
    )
    pairs = [(source, target) for source in names for target in effects if source != target]
    if not pairs:
        raise SettingError("Cross mapping needs two different columns: a cause and an effect.")
    settings = CCMSettings(
        tau=tau,
        lag=lag,
        sizes=library_sizes,
        samples=samples,
        exclude=exclude,
        surrogates=surrogates,
        null=null,
        season=season,
        level=level,
        seed=resolve_seed(seed),
    )
    data = embedding._training_data(table)
    given, panel = data.table, data.panel
    settings.require_capacity(len(panel), len(pairs))
    dimensions = parallel_map(
        partial(_embedding_dimension, panel, E, tau), effects, "Choosing E", threads=True
    )
    jobs = [(source, target, dimensions[effects.index(target)]) for source, target in pairs]
    results = parallel_map(
        partial(settings.cross_map_pair, panel), jobs, "Cross mapping", threads=True
    )
    links = {name: np.concatenate([r[name] for r in results]) for name in results[0]}
    caution = {"caution": outlier_caution(given, data.outliers)} if data.outliers else {}
    result = pd.DataFrame(links | {"left_out": len(given) - links["rows"]} | caution)
    result.attrs["time step"] = panel.panel_index.time_step.description
    return result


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
        library = NeighbourLibrary.of(panel, source, lags, _scaling(panel))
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
        values, season = scaled_column(series, source, _scaling(series)), self.season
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


def _distinct_names(columns: Names) -> tuple[str, ...]:
    return tuple(dict.fromkeys(as_names(columns)))


def _scaling(panel: Panel) -> ScalingName:
    """Unscaled, a state would give away its group's level, which says nothing of causes."""
    return "local" if len(panel.panel_index.groups) > 1 else "none"


def _small_library_size(rows: int, E: int) -> int:
    return max(3, min(2 * (E + 1), rows // 2))


def _embedding_dimension(panel: Panel, E: int | Literal["auto"], tau: int, target: str) -> int:
    """The E that best forecasts the target. It ignores the source, which keeps the tests fair."""
    if E != "auto":
        return int(E)
    model = Simplex(y=target, tau=tau, scaling=_scaling(panel))
    return max(2, model._choose_E(panel, target, model._holdout(panel, target))[0])


def _random_libraries(
    rows: int, sizes: Sequence[int] | IntArray, samples: int, rng: np.random.Generator
) -> list[BoolArray]:
    """For each size, (libraries, rows) memberships. There is only one library of every row."""
    ranks = rng.permuted(np.tile(np.arange(rows), (samples, 1)), axis=1)
    return [ranks[: 1 if size == rows else samples] < size for size in sizes]
