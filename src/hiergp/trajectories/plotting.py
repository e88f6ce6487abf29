"""A figure for each question: the answer's table, handed to the plotting layer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiergp.data.table import Table
from hiergp.errors import SettingError, require_choice
from hiergp.gp.hierarchical.inputs import runs
from hiergp.plots import edm as dynamics
from hiergp.plots import posterior
from hiergp.plots import trajectories as curves
from hiergp.plots.trajectories import Line
from hiergp.trajectories.functionals import NADIR_QUANTITIES

if TYPE_CHECKING:
    from hiergp.trajectories.results import TrajectoryFit

KINDS = (
    "population", "individuals", "contrast", "effects", "slope", "nadir", "regrowth", "crossing",
    "backtest", "predictive_check", "posterior", "traces",
)  # fmt: skip


@dataclass(frozen=True)
class Figures:
    """Each method takes axes, and then either a finished `table` or the question's options."""

    fit: "TrajectoryFit"

    def population(self, ax: Any = None, table: Any = None, **options: Any) -> Figure:
        """Each arm's curve over its individuals' readings; dashed once half of them have left."""
        study = self.fit.study
        ends = self.fit.subjects().last if options.get("times") is None else None
        table = self.fit.population(**options) if table is None else table
        cohort, lines = study.cohort, []
        starts, counts = runs(cohort.visits.individual)
        for arm, line in enumerate(self._lines(table)):
            own = cohort.visits.arm[starts] == arm
            times = study.axis.plotted(cohort.visits.time)
            spans = map(slice, starts[own], (starts + counts)[own])
            threads = [(times[rows], cohort.y[rows]) for rows in spans]
            shown = study.axis.values(Table(line.table)) <= (np.inf if ends is None else ends[arm])
            part = line.table[shown]
            lines.append(
                Line(line.name, line.x[shown], part, 2 * part["followed"] >= own.sum(), threads)
            )
        return curves.lines(lines, self._time, self.fit.model.y, ax, legend=self._legend(table))

    def individuals(
        self,
        ax: Any = None,
        individuals: Any = None,
        given: Any = None,
        until: Any = None,
        level: float = 0.95,
        most: int = 9,
    ) -> Figure:
        """The curves of those named, or of `most` who are spread evenly through the cohort."""
        fit, axis = self.fit, self.fit.study.axis
        everyone = individuals is None and given is None
        subjects = fit.subjects(True if everyone else individuals, given)
        order = np.argsort(subjects.who.arm, kind="stable")
        spread = order[np.linspace(0, len(order) - 1, min(len(order), most)).astype(int)]
        subjects = subjects.take(spread) if everyone else subjects
        sites, readings = subjects.until(fit.study.moment(until)), subjects.readings
        table = pd.DataFrame(subjects.curves.predictive(sites.flat(), False).summary(level))
        panels, size = [], sites.time.shape[1]
        for place, name in enumerate(self._names(subjects.keys)):
            own = readings.visits.individual == subjects.who.individual[place]
            curve = table[place * size :][:size].assign(time=axis.plotted(sites.time[place]))
            panels.append(
                dynamics.Series(
                    name, axis.plotted(readings.visits.time[own]), readings.y[own], curve
                )
            )
        return dynamics.series_panels(panels, self._time, fit.model.y, ax)

    def contrast(
        self, ax: Any = None, arm: Any = None, reference: Any = None, **options: Any
    ) -> Figure:
        """`arm`, or else every arm, against `reference`, which by default is the control."""
        fit, table = self.fit, options.pop("table", None)
        names = fit.study.roster.arms.names
        reference = fit.reference_arm() if reference is None else reference
        scale = options.pop("scale", "ratio" if fit.form.transform.floored else "difference")
        if table is None and arm is not None:
            table = fit.contrast(arm, reference, kind=scale, **options)
        table = fit.contrasts(reference, kind=scale, **options) if table is None else table
        lines, y = self._lines(table), f"{scale.capitalize()} of typical {fit.model.y}"
        against = f"against {names[fit.study.roster.arms.code(reference)]}"
        if len(lines) > 1:
            level = float(scale == "ratio")
            return curves.lines(lines, self._time, y, ax, legend=against, level=level)
        line = lines[0]._replace(name=f"{lines[0].name if arm is None else arm} {against}")
        return curves.contrast(line, self._time, y, scale == "ratio", ax)

    def effects(self, ax: Any = None, **options: Any) -> Figure:
        table, y = self.fit.effects(**options), self.fit.transformed_name
        return curves.intervals(list(table["covariate"]), table, f"Change in {y}", ax, level=0)

    def slope(self, ax: Any = None, table: Any = None, **options: Any) -> Figure:
        table = self.fit.slope(**options) if table is None else table
        rate = "Relative growth rate" if options.get("relative") else "Growth rate"
        y = f"{rate} of {self.fit.model.y}"
        return curves.lines(
            self._lines(table), self._time, y, ax, legend=self._legend(table), level=0
        )

    def nadir(
        self, ax: Any = None, table: Any = None, quantity: str = "time", **options: Any
    ) -> Figure:
        require_choice("quantity", quantity, NADIR_QUANTITIES)
        table = self.fit.nadir(**options) if table is None else table
        table = table[table["quantity"] == quantity]
        names = {"time": self._elapsed, "value": self.fit.model.y, "depth": "Share lost"}
        return curves.intervals(self._names(table), table, f"{names[quantity]} at the nadir", ax)

    def regrowth(self, ax: Any = None, table: Any = None, **options: Any) -> Figure:
        table = self.fit.regrowth(**options) if table is None else table
        return curves.intervals(self._names(table), table, f"{self._elapsed} at regrowth", ax)

    def crossing(self, ax: Any = None, table: Any = None, **options: Any) -> Figure:
        table = self.fit.crossing(**options) if table is None else table
        y, legend = "Probability of having crossed", self._legend(table)
        return curves.lines(
            self._lines(table), self._time, y, ax, legend=legend, centre="probability"
        )

    def backtest(self, ax: Any = None, table: Any = None, **options: Any) -> Figure:
        table = self.fit.backtest(**options) if table is None else table
        return dynamics.observed_against_predicted({self.fit.model.y: table}, ax)

    def predictive_check(self, ax: Any = None, table: Any = None, **options: Any) -> Figure:
        table = self.fit.predictive_check(**options) if table is None else table
        parts = table[table["statistic"].str.startswith("percentile")].groupby("statistic")
        lines = [Line(str(name), self._x(part), part) for name, part in parts]
        return curves.predictive_check(lines, self._time, self.fit.model.y, ax)

    def posterior(self, ax: Any = None) -> Figure:
        return posterior.densities(self._draws(), self.fit.form.parameters.priors, ax)

    def traces(self, ax: Any = None) -> Figure:
        return posterior.traces(self._draws(), ax)

    def _draws(self) -> dict[str, Any]:
        found = self.fit.posterior
        if found.method == "map":
            raise SettingError("A mode has no draws to plot. Fit with method='auto' or 'nuts'.")
        return {name: found.values[..., place] for place, name in enumerate(found.names)}

    @property
    def _time(self) -> str:
        return self.fit.study.axis.name

    @property
    def _elapsed(self) -> str:
        return "Days from the start" if self.fit.study.axis.dated else self._time

    def _x(self, table: pd.DataFrame) -> Any:
        axis = self.fit.study.axis
        return axis.plotted(axis.values(Table(table)))

    def _subject_columns(self, table: pd.DataFrame) -> list[str]:
        roster = self.fit.study.roster
        columns = dict.fromkeys([*roster.individuals.columns, *roster.arms.columns])
        return [name for name in columns if name in table]

    def _legend(self, table: pd.DataFrame) -> str:
        return ", ".join(self._subject_columns(table))

    def _names(self, table: pd.DataFrame) -> list[str]:
        labels = table[self._subject_columns(table)].astype(str).to_numpy()
        return [", ".join(row) or "typical" for row in labels]

    def _lines(self, table: pd.DataFrame) -> list[Line]:
        """One for each subject of a result table."""
        columns, x = self._subject_columns(table), self._x(table)
        codes = (
            table.groupby(columns, sort=False, observed=True).ngroup()
            if columns
            else [0] * len(table)
        )
        starts, counts = runs(np.asarray(codes))
        spans = zip(
            self._names(table.iloc[starts]), map(slice, starts, starts + counts), strict=True
        )
        return [Line(name, x[rows], table.iloc[rows]) for name, rows in spans]
