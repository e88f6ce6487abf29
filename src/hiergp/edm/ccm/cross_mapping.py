"""Convergent cross mapping (Sugihara et al. 2012): does one variable drive another?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray, spaced_positions
from hiergp._utils.memory import require_memory
from hiergp._utils.random import seeded, settled_seed
from hiergp.data.lags import Lag, States, require_usable
from hiergp.data.panel import Panel
from hiergp.data.table import Names, Source, as_names
from hiergp.edm._native.cross_map import CrossMapSkill, Neighbours, cross_map, pearson
from hiergp.edm.ccm.significance import Evidence, window_lags
from hiergp.edm.ccm.surrogates import NULLS, find_season, surrogates
from hiergp.edm.holdout import Holdout
from hiergp.edm.model import Embedding
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.scaling import scaled_column
from hiergp.edm.smap.simplex import Simplex
from hiergp.errors import DataError, SettingError, require_between, require_choice, require_count
from hiergp.parallel import core_count, parallel_map
from hiergp.predictive import summarise_draws

MOST_ROWS_ESTIMATED = 2000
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
    E: int | str = "auto",
    tau: int = 1,
    lag: int = 0,
    library_sizes: Sequence[int] | None = None,
    samples: int = 100,
    exclude: int = 0,
    surrogates: int = 199,
    null: str = "auto",
    season: float | None = None,
    level: float = 0.95,
    seed: int | None = None,
) -> pd.DataFrame:
    """Test whether each of `columns` drives each other one, or each of `targets`.

    `source` is the proposed cause. If it drives `target`, the target's lags can estimate it, and
    better from a larger library. There is a row for each pair and library size, with the mean skill
    `rho` over `samples` random libraries, and its `sd`, `lower` and `upper` among them.

    `lag` estimates the source that many steps before the target's latest value.

    The tests search delays of up to 4 `tau`, and `lag`. `p_value` sets the best skill of the full
    library, and `p_convergence` its gain over a very small one, against `surrogates` stand-ins for
    the source. `null` says what those keep: 'phase' its trend and autocorrelation, 'seasonal' a
    cycle of `season` steps too, 'shuffle' neither, and 'auto' a season if there is one.

    A cause comes first. The link is `timely` if the skill of the target's later values
    (`rho_after`) beats the plain correlation (`rho_same_step`), and is not clearly below that of
    its earlier ones (`rho_before`).
    """
    names, effects = _distinct(columns), _distinct(columns if targets is None else targets)
    embedding = Embedding(
        y=_distinct(names + effects), x=names, time=time, group=group, E=E, tau=tau
    )
    pairs = [(source, target) for source in names for target in effects if source != target]
    if not pairs:
        raise SettingError("Cross mapping needs two different columns: a cause and an effect.")
    plan = Plan(
        tau, lag, library_sizes, samples, exclude, surrogates, null, season, level,
        settled_seed(seed),
    )  # fmt: skip
    given, panel = embedding.place(table)
    plan.require_room(len(panel), len(pairs))
    chosen = parallel_map(partial(_dimension, panel, E, tau), effects, "Choosing E", threads=True)
    jobs = [(source, target, chosen[effects.index(target)]) for source, target in pairs]
    results = parallel_map(partial(plan.run, panel), jobs, "Cross mapping", threads=True)
    links = {name: np.concatenate([r[name] for r in results]) for name in results[0]}
    return pd.DataFrame(links | {"left_out": len(given) - links["rows"]})


@dataclass(frozen=True)
class Plan:
    """The settings of `ccm` that every pair shares."""

    tau: int
    lag: int
    sizes: Sequence[int] | None
    samples: int
    exclude: int
    surrogates: int
    null: str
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

    def require_room(self, rows: int, pairs: int) -> None:
        libraries = self.samples * (_SIZES if self.sizes is None else np.size(self.sizes))
        each = rows * (2.0 * libraries + 16 * self.samples + 96 * self.surrogates) + 2e3 * libraries
        require_memory(
            each * min(pairs, core_count()),
            f"Cross mapping {rows:,} rows with {libraries:,} libraries",
            "Ask for fewer samples, library sizes or surrogates.",
        )

    def run(self, panel: Panel, job: tuple[str, str, int]) -> dict[str, Any]:
        """The result columns of one pair."""
        source, target, E = job
        lags = [Lag(target, k * self.tau - self.lag) for k in range(E)]
        library = NeighbourLibrary.of(panel, source, lags, _scaling(panel))
        require_usable(panel, library.training_set, source, lags, E + 4)
        library.require_rows_beyond(self.exclude)
        rng, rows = seeded(self.seed, source, target), len(library)
        sizes = self._sizes(rows, E)
        members = _random_libraries(rows, sizes, self.samples, rng)
        curve = CrossMapSkill(library.y[:, None], np.vstack(members), E)
        series = panel.take(~np.isnan(panel.columns[source]))
        values, kinds, null = self._with_stand_ins(series, source, rng)
        extremes = _random_libraries(rows, [rows, _small(rows, E)], _SMALL_LIBRARIES_TESTED, rng)
        whole, small = (Neighbours(each, E) for each in extremes)
        asked = spaced_positions(rows, MOST_ROWS_ESTIMATED)
        hidden = library.hidden(library.training_set.take(asked), Holdout("loo", self.exclude))
        cross_map(library.x, asked, hidden, curve, whole, small)
        evidence = Evidence(
            values, kinds, self._places(series, library.training_set, E), whole, small
        )
        columns: dict[str, Any] = {"source": source, "target": target, "library_size": sizes}
        columns |= self._by_size(curve.skill()[:, 0], members) | {"E": E, "rows": rows}
        columns |= evidence.timing(_correlation(series, source, target)) | evidence.p_values()
        when = f" (rho at lag {self.lag})" if self.lag else ""
        columns |= {"null": null, "hypothesis": f"{source} drives {target}{when}"}
        return {name: np.broadcast_to(value, len(sizes)) for name, value in columns.items()}

    def _places(self, series: Panel, states: States, E: int) -> IntArray:
        """Where in `series` the source is, for each window and state."""
        steps = states.step + self.lag - window_lags(E, self.tau, self.lag)[..., None]
        return series.find(states.group, steps)

    def _sizes(self, rows: int, E: int) -> FloatArray:
        if self.sizes is not None:
            return np.unique(np.minimum(self.sizes, rows))
        return np.unique(np.geomspace(_small(rows, E), rows, _SIZES).round().astype(int))

    def _by_size(self, skill: FloatArray, members: list[BoolArray]) -> dict[str, Any]:
        parts = np.split(skill, np.cumsum([len(each) for each in members])[:-1])
        draws = np.column_stack([np.resize(part, self.samples) for part in parts])
        summary = summarise_draws(draws, self.level)
        return {"rho": summary["mean"]} | {name: summary[name] for name in ("sd", "lower", "upper")}

    def _with_stand_ins(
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


def _correlation(series: Panel, source: str, target: str) -> float:
    """Of the two at the same step, within groups."""
    return float(pearson(*(scaled_column(series, name, "local") for name in (target, source))))


def _distinct(columns: Names) -> tuple[str, ...]:
    return tuple(dict.fromkeys(as_names(columns)))


def _scaling(panel: Panel) -> str:
    """Unscaled, a state would give away its group's level, which says nothing of causes."""
    return "local" if len(panel.panel_index.groups) > 1 else "none"


def _small(rows: int, E: int) -> int:
    return max(3, min(2 * (E + 1), rows // 2))


def _dimension(panel: Panel, E: Any, tau: int, target: str) -> int:
    """The E that best forecasts the target. It ignores the source, which keeps the tests fair."""
    if E != "auto":
        return int(E)
    model = Simplex(y=target, tau=tau, scaling=_scaling(panel))
    return max(2, model.choose_E(panel, target, model.holdout(panel, target))[0])


def _random_libraries(
    rows: int, sizes: Any, samples: int, rng: np.random.Generator
) -> list[BoolArray]:
    """For each size, (libraries, rows) memberships. There is only one library of every row."""
    places = rng.permuted(np.tile(np.arange(rows), (samples, 1)), axis=1)
    return [places[: 1 if size == rows else samples] < size for size in sizes]
