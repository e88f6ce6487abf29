"""How a fitted lag model shows itself: figures, the overview and the report's sections."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from hiergp.data.lags import training_set
from hiergp.data.table import Table, left_out
from hiergp.edm.results import LagResults
from hiergp.edm.verdict import size_cautions, skill_caution, skill_finding
from hiergp.errors import DataError, in_words, require_choice
from hiergp.report.content import Overview, Section
from hiergp.scoring import score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TIMES_DRAWN = 600
_MOST_STRENGTHS_REPORTED = 500_000


@dataclass(frozen=True, eq=False, repr=False)
class EDMFit(LagResults):
    """Subclasses add `summary`, `title` and `choices`, and may extend the other hooks."""

    has_slopes: ClassVar[bool] = True

    @property
    @abstractmethod
    def title(self) -> str:
        """The method's name."""

    @abstractmethod
    def choices(self) -> dict[str, str]:
        """The method's own settings, for the overview."""

    def findings(self) -> list[str]:
        return []

    def cautions(self) -> list[str]:
        local = getattr(self.model, "scaling", None) == "local"
        return [] if local else size_cautions(self.panel, self.model.targets)

    def figures(self) -> dict[str, Callable[..., "Figure"]]:
        """Each kind of plot. They take `ax` and their own options."""
        return {
            "fitted": self._plot_series,
            "observed": self._plot_observed,
            "forecast": self._plot_forecast,
            "interactions": self._plot_mean_strengths,
            "jacobian": self._plot_strengths_in_time,
        }

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> "Figure":
        """Draw one of `figures()`: by default 'fitted', the series with its predictions.

        Most kinds take `table=`, a result table to draw in place of the default one.
        """
        figures = self.figures()
        require_choice("kind", kind or "fitted", list(figures))
        return figures[kind or "fitted"](ax=ax, **options)

    def each(self, describe: Callable[[Any], object], *, automatic: bool = False) -> str:
        """A choice that each response made for itself, as text."""
        texts = {one_step.target: str(describe(one_step)) for one_step in self.one_steps}
        if len(distinct := set(texts.values())) == 1:
            text = distinct.pop()
        else:
            text = "; ".join(f"{target}: {text}" for target, text in texts.items())
        return text + " (chosen automatically)" * automatic

    def overview(self) -> Overview:
        panel_index, groups = self.panel_index, self.panel_index.groups
        rows = f"{len(self.table):,} rows" + f" in {len(groups):,} groups" * bool(groups.columns)
        choices = {"data": rows, "time step": str(panel_index.time_step)} | self.choices()
        title = f"{self.title} of {in_words(self.model.targets)}"
        return Overview(
            title, self.findings(), self.cautions(), choices, self.unused(), self.summary()
        )

    def unused(self) -> pd.DataFrame:
        """Rows that gave no training example: reason, count, rows. They may still serve as lags."""
        panel, size = self.panel, len(self.table)
        absent, incomplete, early = np.zeros((3, size), dtype=bool)
        since_start = panel.step - panel.step[np.searchsorted(panel.group, panel.group)]
        for one_step in self.one_steps:
            own = training_set(panel, one_step.target, one_step.lags)
            absent[panel.row] |= np.isnan(own.y)
            incomplete[panel.row] |= ~own.complete
            early[panel.row] |= ~own.complete & (since_start < max(x.lag for x in one_step.lags))
        reasons = {
            "no time or group": ~np.isin(np.arange(size), panel.row),
            "response missing": absent,
            "too early to have all lags": early,
            "a lag is missing": incomplete,
        }
        return left_out(self.table, reasons)

    def sections(self) -> Iterator[Section]:
        yield from self.skill_sections()
        yield Section(
            "fit",
            "The series and the fit",
            "Each value as predicted from its lags, with a 95% interval. The model has seen these "
            "rows, so judge it by the held-out skill.",
            figure=self._plot_series,
        )
        if self.has_slopes:
            yield from self._strength_sections()

    def skill_sections(self, scheme: str = "forward", exclude: int = 0) -> Iterator[Section]:
        try:
            held = self.cross_validate(scheme, exclude=exclude)
        except DataError as error:
            finding = f"The forecasts could not be tested on held-out times. {error}"
            yield Section("skill", "Held-out skill", "It could not be measured.", caution=finding)
            return
        scores = score(held, within=self.panel_index.groups.columns)
        how = (
            "The last third of the times, predicted by models fitted to earlier rows only."
            if scheme == "forward"
            else f"The scheme '{scheme}' holds parameters that have seen the hidden rows."
        )
        yield Section(
            "skill",
            "Held-out skill",
            f"{how} R² is 1 for perfect predictions, and about 0 for guessing the mean.",
            table=scores.reset_index().dropna(axis=1, how="all"),
            finding=skill_finding(scores),
            caution=skill_caution(scores),
        )
        if self.panel_index.groups.columns:
            by_group = score(held, by=self.panel_index.groups.columns).xs("model", level="method")
            caption = "The model's held-out scores in each group."
            yield Section("skill_by_group", "Skill by group", caption, table=by_group.reset_index())
        yield Section(
            "validation",
            "Observed against predicted",
            "Held-out predictions. Dots on the diagonal are exact.",
            table=held,
            figure=partial(self._plot_observed, table=held),
            show_table=False,
        )

    def forecast_section(self, forecast: pd.DataFrame) -> Section:
        caption = "The median and interval past the end of the data."
        figure = partial(self._plot_forecast, table=forecast)
        return Section(
            "forecast", "Forecast", caption, forecast, figure, show_table=len(forecast) < 40
        )

    def prediction_section(self, predictions: pd.DataFrame) -> Section:
        caption = "Each new row from its lags."
        figure = partial(self._plot_series, table=predictions)
        return Section("predicted", "Predictions", caption, predictions, figure, show_table=False)

    def _strength_sections(self) -> Iterator[Section]:
        most = _MOST_STRENGTHS_REPORTED // sum(len(one_step.lags) for one_step in self.one_steps)
        latest = self.panel.row[np.argsort(self.panel.step, kind="stable")[-most:]]
        cut = len(self.panel) > most
        table = self.jacobian(self.table.take(latest) if cut else None)
        yield Section(
            "jacobian",
            "Interaction strengths",
            "The mean change in the next value for a change in each lag, both in standard "
            "deviations. The CSV file has each time's strengths in the data's units"
            f"{f', for the latest {most:,} rows' * cut}.",
            table=table,
            figure=partial(self._plot_mean_strengths, table=table),
            show_table=False,
        )
        bands = ", with 95% intervals" * bool(table["lower"].notna().any())
        first = f" in {self.panel_index.groups.names[0]}" * bool(self.panel_index.groups.columns)
        yield Section(
            "strengths",
            "Strengths through time",
            f"The strongest links{first}, in the data's units{bands}.",
            figure=partial(self._plot_strengths_in_time, table=table),
        )

    def placed(self, table: pd.DataFrame) -> pd.DataFrame:
        """A result table's own columns in time order, with a group `code` and a `time` to plot."""
        keys, axis = Table(table), self.panel_index.axis
        own = table.drop(columns=self.panel_index.columns).assign(
            code=self.panel_index.groups.extended(keys)[1], time=axis.values(keys)
        )
        own = own.dropna(subset="time").sort_values("time", kind="stable")
        return own.assign(time=axis.plotted(own["time"].to_numpy()))

    def _plot_series(
        self, ax: Any = None, table: pd.DataFrame | None = None, *, forecast: bool = False
    ) -> "Figure":
        from hiergp.plots.edm import Series, series_panels

        table = self.fitted() if table is None else table
        groups, placed = self.panel_index.groups.extended(Table(table))[0], self.placed(table)
        if "target" not in placed:
            placed["target"] = self.model.targets[0]
        targets = placed["target"].unique()
        series = []
        for (target, code), part in placed[placed["code"] >= 0].groupby(["target", "code"]):
            part = part.tail(_MOST_TIMES_DRAWN)
            time, observed = part["time"], part.get("observed", np.full(len(part), np.nan))
            if forecast:
                rows = np.flatnonzero(self.panel.group == code)[-max(40, 3 * len(part)) :]
                time = self.panel_index.axis.plotted(self.panel.time[rows])
                observed = self.panel.columns[target][rows]
            names = [target] * (len(targets) > 1) + [groups.names[code]] * bool(groups.columns)
            series.append(Series(", ".join(names) or None, time, observed, part))
        y = targets[0] if len(targets) == 1 else "Value"
        return series_panels(series, self.panel_index.axis.name, y, ax, forecast=forecast)

    def _plot_forecast(
        self, ax: Any = None, table: pd.DataFrame | None = None, steps: int = 10, **options: Any
    ) -> "Figure":
        table = self.forecast(steps, **{"seed": 0} | options) if table is None else table
        return self._plot_series(ax, table, forecast=True)

    def _plot_observed(
        self, ax: Any = None, table: pd.DataFrame | None = None, target: str | None = None
    ) -> "Figure":
        from hiergp.plots.edm import observed_against_predicted

        table = self.cross_validate() if table is None else table
        names = self.model.targets if target is None else [self.one_step(target).target]
        several = len(self.one_steps) > 1
        tables = {name: table[table["target"] == name] if several else table for name in names}
        return observed_against_predicted(tables, ax)

    def _strengths(self, table: pd.DataFrame | None) -> pd.DataFrame:
        placed = self.placed(self.jacobian() if table is None else table)
        spread = {name: np.nanstd(values) for name, values in self.panel.columns.items()}
        source_sd, target_sd = (placed[c].map(spread).astype(float) for c in ("source", "target"))
        cause = placed["source"].astype(str)
        if placed["lag"].nunique() > 1:
            cause += "_" + placed["lag"].astype(str)
        place = {name: number for number, name in enumerate(self.model.columns)}
        order = np.lexsort((placed["lag"], placed["source"].map(place)))
        standardised = placed["mean"] * source_sd / target_sd
        return placed.assign(cause=cause, standardised=standardised).iloc[order]

    def _plot_mean_strengths(self, ax: Any = None, table: pd.DataFrame | None = None) -> "Figure":
        from hiergp.plots.interactions import mean_strengths

        return mean_strengths(self._strengths(table), ax)

    def _plot_strengths_in_time(
        self, ax: Any = None, table: pd.DataFrame | None = None, group: object = None, most: int = 6
    ) -> "Figure":
        from hiergp.plots.interactions import strengths_in_time

        strengths = self._strengths(table)
        code = strengths["code"].min() if group is None else self.panel_index.groups.code(group)
        own = strengths[strengths["code"] == code].groupby(["target", "cause"])
        return strengths_in_time(own.tail(_MOST_TIMES_DRAWN), self.panel_index.axis.name, ax, most)
