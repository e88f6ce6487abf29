"""From a specification and a panel to the state-space model's one-step models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from hiergp._utils.arrays import FloatArray, skewness
from hiergp.data.lags import Lag, traits
from hiergp.data.panel import Panel
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.candidates import affordable, automatic_transforms, lag_sets, logarithm_for
from hiergp.edm.gpedm.features import DIFFERENCE, GROWTH
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.predictors import Predictors, SurveyColumn
from hiergp.edm.gpedm.latent.timeline import Timeline
from hiergp.edm.gpedm.state_space.fitting import FitInputs, Fitted, fit_state_space
from hiergp.edm.gpedm.state_space.prior import Structure
from hiergp.edm.gpedm.state_space.scale import Counting, Readings, Scale
from hiergp.edm.gpedm.state_space.search import NestedStructures
from hiergp.errors import DataError

if TYPE_CHECKING:
    from hiergp.edm.gpedm.model import GPEDM

MAX_LAG, MAX_INPUTS = 40, 200
"""Past these a filter is too slow."""
_SPACED_LAGS = (1, 2, 3, 5, 8, 12)  # the close ones average out the error
_MAX_LEAST_COUNT = 10  # counts that reach zero also come near it, which shows their unit
_SEASONAL_LAG_SETS = 3  # a whole season's lags act linearly already, so the GP needs few
_MAX_SEASONAL_STATES = 60  # a step of the joint filter costs the square of the states it tracks
_SEASONAL_LINEAR_WEIGHT = 0.5  # a plain average with the GP; settled on Lake Zurich's plankton
_CLEARLY_LESS_SKEW = 0.5  # more than the skewness of 30 normal values varies by


class LatentTrainer:
    """Lays out the candidates for a panel: scales, lags and drivers."""

    def __init__(self, model: "GPEDM", panel: Panel) -> None:
        self.model, self.panel = model, panel
        self.timeline = Timeline.of(panel, model._targets)

    def fit(self) -> tuple[tuple[LatentOneStep, ...], Fitted]:
        model, predictors = self.model, self.predictors
        history = predictors.history(self.panel, self.timeline)
        given = FitInputs(
            history,
            predictors.source,
            predictors.lag,
            predictors.driver_log_spread,
            [self._scales(*pair) for pair in zip(model._targets, history.readings, strict=True)],
            [self._structures(target) for target in model._targets],
            rho=float(model.rho) if isinstance(model.rho, Real) else None,
            least_linear_weight=_SEASONAL_LINEAR_WEIGHT
            if model.season and model._chooses_E
            else 0.0,
            raw_allowed=not model._logs_lags,
        )
        fitted = fit_state_space(given)
        inputs, scales = fitted.posterior.inputs, tuple(fitted.posterior.scales)
        first = [predictors.lags.index(lag) for lag in self._lag_sets[0]]
        used = [{*first, *response.used} for response in fitted.posterior.responses]
        unused = sorted(set(range(len(predictors.lags))).difference(*used))
        predictors, step_models = replace(predictors, unused=tuple(unused)), []
        for target, own, response in zip(
            model._targets, used, fitted.posterior.responses, strict=True
        ):
            own |= set(predictors.driver_positions)
            lags = tuple(lag for k, lag in enumerate(predictors.lags) if k in own)
            step_models.append(LatentOneStep(target, lags, predictors, inputs, scales, response))
        return tuple(step_models), fitted

    @property
    def has_gaps(self) -> bool:
        """Whether a reading is missing before a later one of its group."""
        timeline = self.timeline
        values = np.column_stack([timeline.column(self.panel, y) for y in self.model._targets])
        read = np.flatnonzero(~np.isnan(values).all(axis=1))
        skipped = (np.diff(read) > 1) & (np.diff(timeline.group[read]) == 0)
        return bool(skipped.any() or np.isnan(values[read]).any())

    @cached_property
    def transitions(self) -> int:
        """The fewest readings of any response that come late enough to have the first lags."""
        return self._readings_after(self.model._lags(1 if self.model._chooses_E else None))

    @cached_property
    def predictors(self) -> Predictors:
        model = self.model
        seasonal = [lag for target in model._targets for lag in self._seasonal_lags(target)]
        order = {column: place for place, column in enumerate(model._columns)}
        lags = sorted({*self._lag_sets[-1], *seasonal}, key=lambda x: (order[x.column], x.lag))
        drivers = {lag.column: lag for lag in lags if lag.column not in model._targets}
        scales = {column: self._driver_scale(lag) for column, lag in drivers.items()}
        noise, cv = model.observation_noise, None
        if noise != "auto":
            cv = self._survey(noise) if isinstance(noise, str) else SurveyColumn(float(noise))
        effort = (
            None if model.effort is None else replace(self._survey(model.effort), positive=True)
        )
        return Predictors(model._targets, tuple(lags), scales, model.season, cv, effort)

    @cached_property
    def _lag_sets(self) -> list[tuple[Lag, ...]]:
        first, *larger = lag_sets(self.model, self.panel, self._readings_after, _SPACED_LAGS)
        return [first, *filter(self._within_reach, larger)]

    def _within_reach(self, lags: Sequence[Lag]) -> bool:
        return max(lag.lag for lag in lags if lag.column in self.model._targets) <= MAX_LAG

    def _readings_after(self, lags: Sequence[Lag]) -> int:
        late = self.timeline.age >= max(lag.lag for lag in lags)
        columns = (self.timeline.column(self.panel, target) for target in self.model._targets)
        return min(int(np.sum(late & ~np.isnan(values))) for values in columns)

    def _seasonal_lags(self, target: str) -> tuple[Lag, ...]:
        """The response's lags up to one whole season, if lags are chosen and rows can be spared."""
        model = self.model
        if not (
            model.season and model._chooses_E and model._lead == 1 and target in model._embedded
        ):
            return ()
        lags = tuple(Lag(target, k) for k in range(1, round(model.season) + 1))
        tracked = len(lags) * len(model._targets)
        tractable = len(lags) > 1 and tracked <= _MAX_SEASONAL_STATES and self._within_reach(lags)
        return lags if tractable and affordable(model, lags, self._readings_after) else ()

    def _structures(self, target: str) -> NestedStructures:
        """All lags within a season act linearly, and the last of them joins the GP."""
        if seasonal := self._seasonal_lags(target):
            sets = self._lag_sets[:_SEASONAL_LAG_SETS]
            return [self._structure((*x, *seasonal), (*x, seasonal[-1])) for x in sets]
        return [self._structure(lags, lags) for lags in self._lag_sets]

    def _structure(self, linear: Sequence[Lag], nonlinear: Sequence[Lag]) -> Structure:
        """The season acts linearly with all its harmonics, and in the GP with the first."""
        predictors = self.predictors
        waves = range(len(predictors.lags), len(predictors.source))
        in_line, in_gp = ({predictors.lags.index(x) for x in own} for own in (linear, nonlinear))
        return Structure((*sorted(in_line), *waves), (*sorted(in_gp), *predictors.first_waves))

    def _scales(self, target: str, readings: Readings) -> list[Scale]:
        model, group = self.model, self.timeline.group
        values = readings.values[~np.isnan(readings.values)]
        counting = self._counting(target, readings)
        forms: list[tuple[Transform, Counting | None]] = [
            (each, None) for each in self._transforms(values)
        ]
        if counting is not None:
            # Shoals and swarms can be far steadier when abundant than a count's logarithm allows.
            roots = forms[-1:] if model.transform == "auto" and readings.effort is None else []
            forms = [(Transform(0.0), counting), *(x for x in roots if x[0].power != 0)]
        scalings = {"auto": (False, True), "local": (True,)}.get(str(model.scaling), (False,))
        return [
            Scale.of(readings, group, transform, counting, local=local, drop_constant=True)
            for transform, counting in forms
            for local in (scalings if group.any() else (False,))
        ]

    def _transforms(self, values: FloatArray) -> list[Transform]:
        name = self.model.transform
        if name == "auto":
            return automatic_transforms(values)[: 1 if self.model._logs_lags else None]
        if name == GROWTH:
            return [logarithm_for(values)]
        transform = Transform.named(None if name == DIFFERENCE else name)
        return [transform if transform.power == 1 else transform.floored_for(values)]

    def _counting(self, target: str, readings: Readings) -> Counting | None:
        """Readings with zeros are counts if all are whole multiples of one unit, whatever it is."""
        seen = ~np.isnan(readings.values)
        values = readings.values[seen]
        if readings.effort is not None:
            counts = values * readings.effort[seen]
            if values.min() < 0 or not (_is_whole(values) or _is_whole(counts, 0.1)):
                raise DataError(
                    f"With effort, {target!r} must hold counts, or counts divided by "
                    f"{self.model.effort!r}. Give the counts, or leave out effort."
                )
            return Counting(per_effort=not _is_whole(values))
        if (
            values.min() != 0
            or readings.cv is not None
            or self.model.transform not in ("auto", GROWTH)
        ):
            return None
        units = values[values > 0].min() / np.arange(1, _MAX_LEAST_COUNT + 1)
        unit = next((float(unit) for unit in units if _is_whole(values / unit)), None)
        # Counts cannot be much steadier than Poisson's, as a census or a rounded measurement can.
        if unit is None or np.mean(np.diff(values) ** 2) < unit * values.mean():
            return None
        return Counting(unit)

    def _driver_scale(self, lag: Lag) -> Scale:
        """A driver is logged as asked, or if that makes it clearly less skewed."""
        model, panel = self.model, self.panel
        values = panel.columns[lag.column]
        if lag.kind == "trait":
            values = traits(panel, lag.column)[panel.group]
        known, (transform,) = values[~np.isnan(values)], model._x_transforms([lag])
        if model.x_transform is None and known.min() >= 0 and np.ptp(known[known > 0]) > 0:
            logarithm = logarithm_for(known)
            if abs(skewness(logarithm.forward(known))) < skewness(known) - _CLEARLY_LESS_SKEW:
                transform = logarithm
        local = model.scaling == "local" or (model.scaling == "auto" and transform.power == 0)
        local &= lag.kind != "trait" and bool(panel.group.any())
        return Scale.of(Readings(values), panel.group, transform, local=local)

    def _survey(self, column: str) -> SurveyColumn:
        values = self.panel.columns[column]
        return SurveyColumn(
            float(np.median(values[values > 0])) if (values > 0).any() else 0.0, column
        )


def _is_whole(values: FloatArray, tolerance: float = 1e-6) -> bool:
    return bool(np.all(np.abs(values - np.round(values)) < tolerance))
