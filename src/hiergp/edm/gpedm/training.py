"""From a recipe, in which every choice is made, to a fitted rule."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.data.lags import Lag, TrainingSet, latest_own_lag, require_usable, training_set
from hiergp.data.panel import Panel
from hiergp.data.transforms import Transform, TransformName
from hiergp.edm.gpedm.augmentation import given_rows, skipping_rows
from hiergp.edm.gpedm.correlation import given_matrix, nearest_correlation, pairwise_matrix
from hiergp.edm.gpedm.features import DIFFERENCE, ESCAPEMENT_GROWTH, Escapement, Inputs, Response
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.settings import GPSettings
from hiergp.edm.gpedm.start import SHORT, even_start, starting_point
from hiergp.edm.scaling import Line, Scaling, column_moments
from hiergp.errors import DataError, SettingError, in_words
from hiergp.gp.kernels.base import Kernel
from hiergp.gp.kernels.edm import ARD, GroupCorrelation, GroupedKernel
from hiergp.gp.pairs import Points
from hiergp.regression.fitting import FitOptions, fit_gp
from hiergp.regression.objective import GPPrior, LogPosterior

FEWEST_ROWS = 5


@dataclass(frozen=True, eq=False)
class Candidate:
    lags: tuple[Lag, ...]
    transform: TransformName
    linear_lags: tuple[Lag, ...] = ()
    """Further lags, which only the linear partner sees."""
    blend: float = 0.0
    escapement: Escapement | None = None

    @property
    def all_lags(self) -> tuple[Lag, ...]:
        return tuple(dict.fromkeys([*self.lags, *self.linear_lags]))


@dataclass(frozen=True, eq=False)
class Training:
    """One response's examples on `lags`, from which rules on any subset of them are fitted."""

    model: GPSettings
    panel: Panel
    target: str
    lags: tuple[Lag, ...]
    fit_options: FitOptions

    @cached_property
    def rows(self) -> TrainingSet:
        return training_set(self.panel, self.target, self.lags, gaps=True)

    def on(self, lags: tuple[Lag, ...]) -> TrainingSet:
        return replace(self.rows, values=self.rows.values[:, [self.lags.index(x) for x in lags]])

    def fit(
        self, candidate: Candidate, start: GPOneStep | None = None, among: BoolArray | None = None
    ) -> GPOneStep:
        """Fit all complete rows; or, as a quick trial, those `among` the marked ones."""
        model, lags = self.model, candidate.all_lags
        rows = self.on(lags)
        inputs = self._inputs(candidate, rows)
        chosen = np.flatnonzero(rows.complete if among is None else rows.complete & among)
        require_usable(self.panel, rows.take(chosen), self.target, lags, FEWEST_ROWS)
        if model.augment is not False:
            extra = self._augmentation(rows.take(chosen), lags)
            chosen, rows = np.append(chosen, len(rows) + np.arange(len(extra))), rows.joined(extra)
        response = self._response(candidate, rows)
        if response.growth == ESCAPEMENT_GROWTH:
            self._require_escapement(response, inputs, rows.take(chosen))
        x = inputs.predictors(inputs.features(rows), rows.step)
        y = response.transform.forward(rows.y) - response.offset(inputs, rows)
        if candidate.linear_lags and among is None:  # the GP can use rows that lack only those
            chosen = np.append(
                chosen, np.flatnonzero(~np.isnan(y + x.sum(axis=1)) & ~rows.complete)
            )
        line = Line.of(x[:, 0], y, rows.group, model.linear_prior) if model.linear_prior else None
        values = np.column_stack([x, y if line is None else y - line.at(x[:, 0], rows.group)])
        scaling, library = self._scaling(inputs, values, rows), rows.take(chosen)
        scaled = (values[chosen] - scaling.centre(library.group)) / scaling.spread(library.group)
        points = Points(np.ascontiguousarray(scaled[:, :-1]), library.group)
        density = self._density(inputs, points, scaled[:, -1].copy(), trial=among is not None)
        fit_options = (
            self.fit_options
            if among is None
            else self.fit_options.quick(rough=candidate.escapement is None)
        )
        starts = [starting_point(density, None if start is None else start.gp)]
        if among is None and len(library) <= SHORT:
            starts.append(even_start(density))
        gp = fit_gp(density, starts, fit_options, warm=start is not None)
        parts = inputs, response, scaling, line, library, gp
        return GPOneStep(self.target, lags, *parts, candidate.blend, self._new_groups(candidate))

    def _inputs(self, candidate: Candidate, rows: TrainingSet) -> Inputs:
        lags, escapement = candidate.all_lags, candidate.escapement
        transforms = self.model.x_transforms(lags)
        positive = np.where(rows.values > 0, rows.values, np.inf).min(axis=0)
        catch = escapement.catch if escapement else None
        nonlinear = tuple(place for place, lag in enumerate(candidate.lags) if lag.column != catch)
        floors = np.where(np.isfinite(positive), positive / 2, 1.0)
        fed_back = tuple(at for at, lag in enumerate(lags) if lag.column in self.model.targets)
        return Inputs(lags, nonlinear, fed_back, transforms, floors, self.model.season, escapement)

    def _augmentation(self, library: TrainingSet, lags: tuple[Lag, ...]) -> TrainingSet:
        if self.model.augment is True:
            return skipping_rows(self.panel, library, lags)
        return given_rows(self.model.augment, self.panel, self.target, lags)

    def _response(self, candidate: Candidate, rows: TrainingSet) -> Response:
        values = np.append(self.panel.columns[self.target], rows.y)
        base = latest_own_lag(candidate.lags, self.target)
        growth = (
            str(candidate.transform) if candidate.transform in self.model.growth_names else None
        )
        if growth and base is None:
            raise SettingError(
                f"A growth rate needs a lag of {self.target!r} among the predictors."
            )
        logarithm = "log" if np.nanmin(values) > 0 else "log1p"
        transform = Transform.named(
            {None: candidate.transform, DIFFERENCE: None}.get(growth, logarithm)
        )
        if transform.outside(values).any():
            raise DataError(
                f"Column {self.target!r} goes down to {np.nanmin(values):g}, which the transform "
                f"{transform} cannot take. Choose another transform."
            )
        # With no transform asked for, the predictions are GPEDM's own, which may be negative.
        plain = self.model.transform != "auto" and transform.power == 1
        return Response(transform if plain else transform.floored_for(values), growth, base or 0)

    def _require_escapement(self, response: Response, inputs: Inputs, rows: TrainingSet) -> None:
        if (gone := response.transform.outside(inputs.net(rows)[:, response.base])).any():
            raise DataError(
                f"At this catchability the catch takes the whole of {self.target!r} in "
                f"{gone.sum()} rows, and yet the stock goes on. Lower it, or let it be fitted."
            )

    def _scaling(self, inputs: Inputs, values: FloatArray, rows: TrainingSet) -> Scaling:
        lags = [inputs.lags[place] for place in inputs.nonlinear]
        kinds = [*(lag.kind for lag in lags), *["season"] * 2 * bool(inputs.season), "step"]
        if self.model.scaling == "local":
            flat = column_moments(values, rows.group)[2] & np.isin(kinds, ["step", "visit"])
            for column in np.flatnonzero(flat.any(axis=0))[-1:]:
                name = lags[column].column if column < len(lags) else self.target
                names = self.panel.panel_index.groups.names
                groups = [names[code] for code in np.flatnonzero(flat[:-1, column])]
                raise DataError(
                    f"Column {name!r} is constant within {in_words(groups)}, so it cannot be "
                    "scaled group by group. Remove those rows, or set the scaling to 'global'."
                )
        return Scaling.of(values, rows.group, self.model.scaling or "none", kinds)

    def _density(
        self, inputs: Inputs, points: Points, y: FloatArray, *, trial: bool
    ) -> LogPosterior:
        model, groups = self.model, self.panel.panel_index.groups
        model.require_parameters(inputs.names)
        if len(set(inputs.names)) < len(inputs.names):
            raise DataError(
                f"Two predictors share a name among {in_words(inputs.names)}. Rename one."
            )
        phi = {name: model.setting(f"phi.{name}") for name in inputs.names}
        kernel = ARD(phi, model.setting("sigma2"))

        def with_kernel(kernel: Kernel) -> LogPosterior:
            return LogPosterior(GPPrior(kernel, model.setting("ve"), "ve"), points, y)

        if not groups.columns:
            return with_kernel(kernel)
        shared = with_kernel(GroupedKernel((kernel, GroupCorrelation(model.setting("rho")))))
        if model.rho is None or isinstance(model.rho, Real):
            return shared
        if not isinstance(model.rho, str):
            matrix = given_matrix(model.rho, groups)
        elif trial:
            return shared
        else:
            matrix = pairwise_matrix(shared, even_start(shared), len(groups), self.fit_options)
        return with_kernel(
            GroupedKernel((kernel, GroupCorrelation(nearest_correlation(matrix), matrix)))
        )

    def _new_groups(self, candidate: Candidate) -> str | None:
        model = self.model
        if model.scaling == "local" or model.linear_prior == "local":
            return "A 'local' scaling or line needs its own rows. Refit with them, or use 'global'."
        if not (model.rho is None or isinstance(model.rho, Real)):
            return "The rho matrix has no entry for it. Refit with its rows, or with a single rho."
        if candidate.escapement and len(candidate.escapement.catchability) > 1:
            return "Its catchability is unknown. Refit with its rows, or share the catchability."
        return None
