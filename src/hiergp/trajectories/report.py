"""The sections of a trajectory report. The command asks for further ones by name."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiergp.data.table import Table
from hiergp.errors import DataError, in_words
from hiergp.report.content import Section
from hiergp.scoring import score
from hiergp.trajectories.narrative import arm_named, interval, number, when

if TYPE_CHECKING:
    from hiergp.trajectories.results import TrajectoryFit

_SHORT_TABLE = 50
_SIMULTANEOUS = "The whole curve lies within the simultaneous band with the stated probability."


@dataclass(frozen=True)
class Sections:
    fit: "TrajectoryFit"
    level: float = 0.95

    def usual(self) -> Iterator[Section]:
        fit = self.fit
        yield self.population()
        caption = "Dots are readings; the band is for each individual's underlying curve."
        figure = partial(fit.plot, "individuals", most=4)
        yield Section("individuals", "Some individuals", caption, figure=figure)
        if fit.form.arm is not None:
            yield self.contrast()
        if fit.study.roster.effect_units:
            caption = f"The change in {fit.transformed_name} for one unit of each covariate."
            yield Section(
                "effects", "Covariates", caption, fit.effects(), partial(fit.plot, "effects")
            )
        if fit.form.vary:
            caption = (
                "The factor by which each individual's parameter differs from the typical one."
            )
            yield self._section(
                "individual_parameters", "Own parameters", caption, fit.individual_parameters()
            )
        yield from self.skill()
        yield self.predictive_check()
        if len(fit.candidates):
            caption = (
                "Each candidate forecast the latest visits from the earlier ones; a lower CRPS is "
                "better. Of the transforms that forecast alike, a higher log evidence is better. "
                "The first transform and kernel stay unless another is clearly better."
            )
            yield Section("candidates", "The automatic choice", caption, fit.candidates)
        if fit.posterior.method != "map":
            caption = "Posterior and prior densities, with the median and the 90% interval."
            yield Section("posterior", "Parameters", caption, figure=partial(fit.plot, "posterior"))

    def population(self, times: Any = None) -> Section:
        caption = (
            "The typical individual's curve, over each individual's readings. It is dashed where "
            f"fewer than half are still followed. {_bands(self.fit.study.cohort.arms)}"
        )
        table = self.fit.population(times, level=self.level)
        figure = partial(
            self.fit.plot, "population", level=self.level, table=None if times else table
        )
        return Section("population", "The typical course", caption, table, figure, show_table=False)

    def contrast(
        self, reference: Any = None, times: Any = None, kind: str | None = None
    ) -> Section:
        fit = self.fit
        reference = fit.reference_arm() if reference is None else reference
        kind = kind or ("ratio" if fit.form.transform.floored else "difference")
        table = fit.contrasts(reference, times, kind=kind, level=self.level)
        caption = (
            f"The {kind} between each arm's typical curve and that of {arm_named(reference)}. "
        ) + (_SIMULTANEOUS if fit.study.cohort.arms == 2 else _bands(fit.study.cohort.arms - 1))
        drawn: Any = {"level": self.level} if times else {"table": table}
        figure = partial(fit.plot, "contrast", reference=reference, scale=kind, **drawn)
        finding = self._differences(table, reference, kind)
        return Section("contrast", "Arms compared", caption, table, figure, finding, False)

    def skill(self, **options: Any) -> list[Section]:
        """Nothing, where the data are too few to hold any out."""
        try:
            table = self.fit.backtest(method="map", level=self.level, **options)
        except DataError:
            if options:
                raise
            return []
        scores = score(table)[["n", "mae", "rmse", "crps", "coverage"]]
        model, carried = scores.itertuples()
        finding = (
            f"Forecasting {model.n:,} held-out readings from earlier ones, the model is off by "
            f"{number(model.mae)} on average, against {number(carried.mae)} for repeating the last "
            f"reading. Its {self.level:.0%} intervals hold {model.coverage:.0%} of them."
        )
        caption = (
            "The model was chosen and fitted again without these readings. MAE judges the median, "
            "RMSE the mean, and CRPS the whole forecast; lower is better."
        )
        said: Any = {"finding": finding, "caution": self._poor_skill(model, carried)}
        return [
            Section("skill", "Forecast skill", caption, scores.reset_index(), **said),
            self._section(
                "backtest", "Held-out readings", "Dots on the line are exact.", table, True
            ),
        ]

    def predictive_check(self, prior: bool = False) -> Section:
        table = self.fit.predictive_check(prior=prior, count=100, level=self.level)
        source = "the priors alone" if prior else "the fitted model"
        caption = (
            f"Percentiles of the readings (dots) and of new cohorts simulated from {source} "
            "(bands). Dots far outside show what the model misses, or the effect of dropout."
        )
        figure = partial(self.fit.plot, "predictive_check", table=table)
        name, title = (
            ("prior_check", "Prior check") if prior else ("predictive_check", "Predictive check")
        )
        return Section(name, title, caption, table, figure, show_table=False)

    def answer(self, question: str, *arguments: Any, **options: Any) -> Section:
        """One of 'slope', 'nadir', 'regrowth' and 'crossing'."""
        title, caption = {
            "slope": ("Growth rate", "The change in the curve for each unit of time."),
            "nadir": ("Nadir", "When the curve is lowest, its value, and the share lost by then."),
            "regrowth": (
                "Regrowth",
                "When the curve has risen from its nadir; inf if not in time.",
            ),
            "crossing": ("Threshold", "The probability that the curve has passed it by each time."),
        }[question]
        options |= {} if question == "crossing" else {"level": self.level}
        table = getattr(self.fit, question)(*arguments, **options)
        return self._section(question, title, caption, table, plotted=True)

    def _section(
        self, name: str, title: str, caption: str, table: pd.DataFrame, plotted: bool = False
    ) -> Section:
        figure = partial(self.fit.plot, name, table=table) if plotted else None
        short = len(table) <= _SHORT_TABLE and name != "backtest"
        return Section(name, title, caption, table, figure, show_table=short)

    def _poor_skill(self, model: Any, carried: Any) -> str | None:
        if model.crps >= carried.crps:
            return "Forecasts are no better than repeating the last reading. Do not lean on them."
        chance = 3 * (self.level * (1 - self.level) / model.n) ** 0.5
        if model.coverage < self.level - max(chance, 0.05):
            return (
                f"Forecast intervals hold only {model.coverage:.0%} of last visits. Take them as "
                "too narrow, above all if follow-up stops when the measurement takes a turn."
            )
        return None

    def _differences(self, table: pd.DataFrame, reference: Any, kind: str) -> str:
        study, none = self.fit.study, float(kind == "ratio")
        names = pd.Series(study.roster.arms.names)[study.roster.arms.codes(Table(table))].to_numpy()
        apart = (table["lower_simultaneous"] > none) | (table["upper_simultaneous"] < none)
        clear = list(dict.fromkeys(names[apart]))
        if not clear:
            return f"No arm's typical curve differs clearly from that of {arm_named(reference)}."
        own = table[apart & (names == clear[-1])]
        pair = [study.roster.arms.code(name) for name in (reference, clear[-1])]
        followed = study.cohort.half_followed[pair].min()
        last = own.iloc[[np.argmin(np.abs(study.axis.values(Table(own)) - followed))]]
        example = interval(last.iloc[0], self.level)
        time = when(study, study.axis.values(Table(last))[0])
        return (
            f"Against {arm_named(reference)}, the typical curve is clearly different in "
            f"{in_words([*map(arm_named, clear)])}. At {time} the {kind} for "
            f"{arm_named(clear[-1])} is {example}."
        )


def _bands(curves: int) -> str:
    from hiergp.plots.trajectories import MOST_BANDS

    if curves <= MOST_BANDS:
        return "A band is the interval at each time."
    return "The curves are too many to draw their intervals, which are in the table."


def overview(fit):  # type: ignore[no-untyped-def]
    return fit.overview()


def sections(fit):  # type: ignore[no-untyped-def]
    return fit.sections()
