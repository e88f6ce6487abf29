"""From a candidate, in which every choice is made, to a fitted one-step model."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.data.lags import Lag, TrainingSet, latest_own_lag, require_usable, training_set
from hiergp.data.panel import Panel
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.augmentation import given_rows, skipping_rows
from hiergp.edm.gpedm.candidates import logarithm_for
from hiergp.edm.gpedm.correlation import given_matrix, nearest_correlation, pairwise_matrix
from hiergp.edm.gpedm.features import ESCAPEMENT_GROWTH, Escapement, Features, Response
from hiergp.edm.gpedm.linear_prior import LinearPrior
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.parameters import prior_or_value, require_parameters
from hiergp.edm.gpedm.start import MAX_ROWS_FOR_TWO_STARTS, even_start, starting_point
from hiergp.edm.scaling import Scaling, constant_levels
from hiergp.errors import DataError, SettingError, in_words
from hiergp.gp.kernels.base import Kernel
from hiergp.gp.kernels.edm import ARD, GroupCorrelation, GroupedKernel
from hiergp.gp.pairs import Points
from hiergp.gp.priors import HalfNormal
from hiergp.regression.fitting import FitOptions, fit_gp
from hiergp.regression.objective import GPPrior, LogPosterior

if TYPE_CHECKING:
    from hiergp.edm.gpedm.model import GPEDM

MIN_ROWS = 5  # a few more than the three parameters of the smallest GP
_ROUNDING = 1e-12
_WALK_PHI = HalfNormal(1e-3)  # so near zero that the change does not depend on the lag


@dataclass(frozen=True, eq=False)
class GPCandidate:
    """One set of the choices that the specification may leave open."""

    lags: tuple[Lag, ...]
    transform: Transform
    growth: str | None
    """As in `Response`."""
    scaling: str
    logged_lags: bool = False
    """Whether the GP sees the logarithms of the responses' lags, in place of their raw values."""
    random_walk: bool = False
    linear_lags: tuple[Lag, ...] = ()
    """Further lags, which only the blended linear model sees."""
    blend: float = 0.0
    escapement: Escapement | None = None

    @property
    def all_lags(self) -> tuple[Lag, ...]:
        return tuple(dict.fromkeys([*self.lags, *self.linear_lags]))


@dataclass(frozen=True, eq=False)
class Trainer:
    """One response's examples on `lags`, from which models on any subset of them are fitted."""

    model: "GPEDM"
    panel: Panel
    target: str
    lags: tuple[Lag, ...]
    fit_options: FitOptions

    @cached_property
    def constant_levels(self) -> FloatArray:
        return constant_levels(self.panel, self.target)

    @cached_property
    def rows(self) -> TrainingSet:
        """Without constant groups: their rows repeat exactly, which would say there is no noise."""
        rows = training_set(self.panel, self.target, self.lags, gaps=True)
        return rows.take(np.isnan(self.constant_levels)[rows.group])

    def require_usable(self, lags: tuple[Lag, ...]) -> None:
        rows = self.with_lags(lags)
        require_usable(self.panel, rows.take(rows.complete), self.target, lags, MIN_ROWS)

    def with_lags(self, lags: tuple[Lag, ...]) -> TrainingSet:
        return replace(self.rows, values=self.rows.values[:, [self.lags.index(x) for x in lags]])

    def fit(
        self,
        candidate: GPCandidate,
        start: GPOneStep | None = None,
        subset: BoolArray | None = None,
    ) -> GPOneStep:
        """Fit all complete rows; or, as a quick trial, those that `subset` marks."""
        model, lags = self.model, candidate.all_lags
        rows = self.with_lags(lags)
        features = self._features(candidate, rows)
        chosen = np.flatnonzero(rows.complete if subset is None else rows.complete & subset)
        require_usable(self.panel, rows.take(chosen), self.target, lags, MIN_ROWS)
        if model.augment is not False:
            extra = self._augmentation(rows.take(chosen), lags)
            chosen, rows = np.append(chosen, len(rows) + np.arange(len(extra))), rows.joined(extra)
        response = self._response(candidate, rows)
        if response.growth == ESCAPEMENT_GROWTH:
            self._require_escapement(response, features, rows.take(chosen))
        x = features.predictors(features.transformed(rows), rows.step)
        y = response.transform.forward(rows.y) - response.offset(features, rows)
        if candidate.linear_lags and subset is None:  # the GP can use rows that lack only those
            chosen = np.append(
                chosen, np.flatnonzero(~np.isnan(y + x.sum(axis=1)) & ~rows.complete)
            )
        linear_prior = None
        if model.linear_prior:
            linear_prior = LinearPrior.of(x[:, 0], y, rows.group, model.linear_prior)
            y = y - linear_prior.at(x[:, 0], rows.group)
        values = np.column_stack([x, y])
        scaling, library = self._scaling(candidate, features, values, rows), rows.take(chosen)
        scaled = (values[chosen] - scaling.centre(library.group)) / scaling.scale(library.group)
        if np.abs(scaled[:, -1]).max() < _ROUNDING and candidate.scaling != "none":
            scaled[:, -1] = 0  # as under exactly steady growth; no noise can be as small as that
        points = Points(np.ascontiguousarray(scaled[:, :-1]), library.group)
        density = self._log_posterior(
            candidate, features, points, scaled[:, -1].copy(), trial=subset is not None
        )
        fit_options = self.fit_options
        if subset is not None:
            fit_options = fit_options.quick(rough=candidate.escapement is None)
        starts = [starting_point(density, None if start is None else start.gp)]
        if subset is None and len(library) <= MAX_ROWS_FOR_TWO_STARTS:
            starts.append(even_start(density))
        gp = fit_gp(density, starts, fit_options, warm=start is not None)
        untransformed = response.transform.power == 1 and not response.growth
        return GPOneStep(
            self.target,
            lags,
            features,
            response,
            scaling,
            linear_prior,
            library,
            gp,
            candidate.blend,
            self._new_group_refusal(candidate),
            self.constant_levels,
            raw_predictions=model.transform != "auto" and untransformed,
        )

    def _features(self, candidate: GPCandidate, rows: TrainingSet) -> Features:
        lags, escapement = candidate.all_lags, candidate.escapement
        transforms = list(self.model._x_transforms(lags))
        positive = np.where(rows.values > 0, rows.values, np.inf).min(axis=0)
        catch = escapement.catch if escapement else None
        gp_lags = tuple(at for at, lag in enumerate(candidate.lags) if lag.column != catch)
        floors = np.where(np.isfinite(positive), positive / 2, 1.0)
        response_lags = tuple(
            at for at, lag in enumerate(lags) if lag.column in self.model._targets
        )
        for at in response_lags if candidate.logged_lags else ():
            values = self.panel.columns[lags[at].column]
            if lags[at].dynamic and np.nanmin(values) >= 0 < np.nanmax(values):
                transforms[at] = logarithm_for(values[~np.isnan(values)])
        return Features(
            lags, gp_lags, response_lags, tuple(transforms), floors, self.model.season, escapement
        )

    def _augmentation(self, library: TrainingSet, lags: tuple[Lag, ...]) -> TrainingSet:
        if self.model.augment is True:
            return skipping_rows(self.panel, library, lags)
        return given_rows(self.model.augment, self.panel, self.target, lags)

    def _response(self, candidate: GPCandidate, rows: TrainingSet) -> Response:
        values = np.append(self.panel.columns[self.target], rows.y)
        base = latest_own_lag(candidate.lags, self.target)
        transform, growth = candidate.transform, candidate.growth
        if growth and base is None:
            raise SettingError(
                f"A growth rate needs a lag of {self.target!r} among the predictors."
            )
        if transform.outside(values).any():
            raise DataError(
                f"Column {self.target!r} goes down to {np.nanmin(values):g}, which the transform "
                f"{transform} cannot take. Choose another transform."
            )
        return Response(transform, growth, base or 0)

    def _require_escapement(
        self, response: Response, features: Features, rows: TrainingSet
    ) -> None:
        gone = response.transform.outside(features.with_escapement(rows)[:, response.base])
        if gone.any():
            raise DataError(
                f"At this catchability the catch takes the whole of {self.target!r} in "
                f"{gone.sum()} rows, and yet the stock goes on. Lower it, or let it be fitted."
            )

    def _scaling(
        self, candidate: GPCandidate, features: Features, values: FloatArray, rows: TrainingSet
    ) -> Scaling:
        """Of the GP's predictors and then the response, which are the columns of `values`."""
        scaling, waves = candidate.scaling, 2 if features.season else 0
        # A covariate has one value in each group, and the season's waves have unit variance.
        scalings = [
            "global" if features.lags[at].kind == "trait" and scaling == "local" else scaling
            for at in features.gp_lags
        ]
        transforms = [features.transforms[at] for at in features.gp_lags] + [Transform()] * waves
        logged = [transform.power == 0 for transform in (*transforms, candidate.transform)]
        return Scaling.of(values, rows.group, [*scalings, *["none"] * waves, scaling], logged)

    def _log_posterior(
        self,
        candidate: GPCandidate,
        features: Features,
        points: Points,
        y: FloatArray,
        *,
        trial: bool,
    ) -> LogPosterior:
        model, groups = self.model, self.panel.panel_index.groups
        require_parameters(model, features.names)
        if len(set(features.names)) < len(features.names):
            raise DataError(
                f"Two predictors share a name among {in_words(features.names)}. Rename one."
            )
        phi = {name: prior_or_value(model, f"phi.{name}") for name in features.names}
        for name, at in zip(features.names, features.gp_lags, strict=False):
            if candidate.random_walk and features.lags[at].column == self.target:
                phi[name] = _WALK_PHI
        kernel = ARD(phi, prior_or_value(model, "sigma2"))

        def with_kernel(kernel: Kernel) -> LogPosterior:
            return LogPosterior(GPPrior(kernel, prior_or_value(model, "ve"), "ve"), points, y)

        if not groups.columns:
            return with_kernel(kernel)
        shared = with_kernel(
            GroupedKernel((kernel, GroupCorrelation(prior_or_value(model, "rho"))))
        )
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

    def _new_group_refusal(self, candidate: GPCandidate) -> str | None:
        model = self.model
        if candidate.scaling == "local" or model.linear_prior == "local":
            return "A 'local' scaling or line needs its own rows. Refit with them, or use 'global'."
        if not (model.rho is None or isinstance(model.rho, Real)):
            return "The rho matrix has no entry for it. Refit with its rows, or with a single rho."
        if candidate.escapement and len(candidate.escapement.catchability) > 1:
            return "Its catchability is unknown. Refit with its rows, or share the catchability."
        return None
