"""What the specifications of the S-map family share: scaling, and the order of their choices."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from hiergp.data.lags import Lag, TrainingSet, require_rows, require_usable, states_at, training_set
from hiergp.data.panel import Panel
from hiergp.data.table import Source
from hiergp.data.transforms import Transform, TransformName
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.model import LagModel, TrainingData
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.results import fit_model
from hiergp.edm.scaling import SCALINGS, ScalingName, constant_levels, resolve_scaling
from hiergp.edm.smap.intervals import ErrorVariance
from hiergp.edm.smap.library import NeighbourLibrary, spaced_rows
from hiergp.edm.smap.one_step import NeighbourOneStep
from hiergp.edm.smap.results import NeighbourFit
from hiergp.edm.smap.tuning import (
    MOST_ROWS_SCORED,
    LeaveOneOutScorer,
    Profiles,
    TuningResult,
    exclusion_radius,
)
from hiergp.errors import require_choice, require_count

MOST_E = 10  # the customary end of the search (Sugihara and May 1990)
_MAX_LAGS_TRIED = 30  # of all columns together: the cost of a local fit grows with their square
# The prior of each column's E is E to this power. One column needs lags to stand in for all that is
# not measured. Several may well hold the whole state, and then older lags blur the Jacobian.
_E_PRIOR_POWER, _E_PRIOR_POWER_WITH_SEVERAL_COLUMNS = -0.5, -2.0
_ROWS_FOR_INTERVALS = 500  # 25 of them then lie outside a 95% interval, which fixes its width


@dataclass(frozen=True, kw_only=True, repr=False)
class NeighbourModel(LagModel):
    """A lag model that predicts from the training states nearest to the present one.

    Each public subclass documents the arguments.
    """

    scaling: ScalingName = "auto"
    transform: TransformName = None
    exclude: int | Literal["auto"] = "auto"

    _title: ClassVar[str]
    _has_slopes: ClassVar[bool] = True
    _penalised: ClassVar[bool] = False
    """Whether the method depends on the units, and copes with more predictors than rows."""
    _threads: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("scaling", self.scaling, SCALINGS)
        Transform.named(self.transform)
        if self.exclude != "auto":
            require_count("exclude", self.exclude, least=0)

    def fit(self, table: Source, *, seed: int | None = None) -> NeighbourFit:
        """Build the library, and choose any settings that were left open.

        Parameters
        ----------
        table : table or path
            The series, one row for each group and time.
        seed : int, optional
            Accepted so that all models are fitted alike. Nothing here is random.

        Returns
        -------
        NeighbourFit
            The fitted model.
        """
        return fit_model(NeighbourFit, self, table, {})

    def _training_data(self, source: Source) -> TrainingData:
        data = super()._training_data(source)
        for target in self._targets:
            Transform.named(self.transform).require_domain(data.table, target)
        return data

    def _fit_targets(self, panel: Panel, options: Mapping[str, Any]) -> tuple[OneStepModel, ...]:
        """Refuse a constant column here, and not in folds, which a rare species may well miss."""
        lags = self._lags(1)
        for target in self._targets:
            all_rows = training_set(panel, target, lags)
            require_usable(panel, all_rows.take(all_rows.complete), target, lags, least=3)
        return super()._fit_targets(panel, options)

    def _fit_target(
        self, panel: Panel, target: str, start: Any = None, **options: Any
    ) -> NeighbourOneStep:
        """A constant group has no dynamics to teach, and would narrow the others' intervals."""
        if self.scaling in ("global", "none"):
            return self._fit_scaled(panel, target, start, **options)
        levels = constant_levels(panel, target)
        scaling: ScalingName = self.scaling
        if (constant := ~np.isnan(levels)).any():
            panel = panel.take(~constant[panel.group])
        if scaling == "auto":
            differ = any(resolve_scaling(panel, name) == "local" for name in panel.columns)
            scaling = "local" if differ else "global"
        step_model = replace(self, scaling=scaling)._fit_scaled(panel, target, start, **options)
        return replace(step_model, constant_levels=levels) if constant.any() else step_model

    @abstractmethod
    def _fit_scaled(
        self, panel: Panel, target: str, start: Any, **options: Any
    ) -> NeighbourOneStep:
        """`_fit_target`, once the scaling is decided."""

    def _holdout(self, panel: Panel, target: str) -> Holdout:
        if self.exclude == "auto":
            return Holdout("loo", exclusion_radius(panel, target, self._lead))
        return Holdout("loo", int(self.exclude))

    def _library(self, panel: Panel, target: str, lags: Sequence[Lag]) -> NeighbourLibrary:
        library = self._any_library(panel, target, lags)
        require_rows(panel, len(library), target, lags, self._least_rows(library.predictors))
        if self.exclude != "auto":
            library.require_rows_beyond(int(self.exclude))
        return library

    def _any_library(self, panel: Panel, target: str, lags: Sequence[Lag]) -> NeighbourLibrary:
        transform = Transform.named(self.transform)
        return NeighbourLibrary.of(panel, target, lags, self._scaling(panel), transform)

    def _scaling(self, panel: Panel) -> ScalingName:
        """One variable is left as it is: rescaling it would change nothing."""
        scaling = self.scaling
        if scaling == "local" and len(panel.panel_index.groups) == 1:
            scaling = "global"
        single_variable = len(self._sources) == 1 and not self._penalised
        return "none" if single_variable and scaling == "global" else scaling

    def _least_rows(self, predictors: int) -> int:
        return 4 if self._penalised else predictors + 2


@dataclass(frozen=True, kw_only=True, repr=False)
class DelayModel(NeighbourModel):
    """A model whose state is E lags of each column. It chooses E, and then its own settings."""

    @abstractmethod
    def _tune(self, scorer: LeaveOneOutScorer, *, coarse: bool = False) -> TuningResult:
        """The method's own settings. `coarse` asks for a quick search, and always its error."""

    def _fit_scaled(
        self, panel: Panel, target: str, start: Any, **options: Any
    ) -> NeighbourOneStep:
        holdout = self._holdout(panel, target)
        E, profiles = self._choose_E(panel, target, holdout) if self._chooses_E else (None, {})
        lags = self._lags(E)
        library = self._library(panel, target, lags)
        tuning = self._tune(LeaveOneOutScorer.of(library, holdout, MOST_ROWS_SCORED))
        tuning = tuning._replace(profiles=profiles | tuning.profiles)
        return calibrated_one_step(target, lags, library, tuning, holdout)

    def _choose_E(self, panel: Panel, target: str, holdout: Holdout) -> tuple[int, Profiles]:
        """Every E is scored on the same rows: those that have the lags of the largest."""
        largest = self._largest_E(panel, target)
        if largest == 1:
            return 1, {}
        common = self._scored_rows(panel, target, largest)
        errors = np.empty(largest)
        for E in range(1, largest + 1):
            library = self._any_library(panel, target, self._lags(E))
            lagged = states_at(panel, self._lags(E), common.group, common.step)
            scorer = LeaveOneOutScorer(library, replace(common, values=lagged.values), holdout)
            errors[E - 1] = self._tune(scorer, coarse=True).error
        axes = {"E": np.arange(1, largest + 1)}
        power = _E_PRIOR_POWER if len(self._sources) == 1 else _E_PRIOR_POWER_WITH_SEVERAL_COLUMNS
        log_prior = power * len(self._embedded) * np.log(axes["E"])
        return scorer.choose(errors, axes, log_prior)["E"], scorer.profiles(errors, axes)

    def _scored_rows(self, panel: Panel, target: str, E: int) -> TrainingSet:
        all_rows = training_set(panel, target, self._lags(E))
        complete = all_rows.take(all_rows.complete)
        return complete.take(spaced_rows(complete, MOST_ROWS_SCORED))

    def _largest_E(self, panel: Panel, target: str) -> int:
        """The last E that keeps half of the usable rows, and three rows for each lag."""
        max_E = int(np.clip(_MAX_LAGS_TRIED // len(self._embedded), 1, MOST_E))
        dimensions = range(1, max_E + 1)
        rows = np.array(self._rows_by_E(panel, target, dimensions))
        enough = (rows >= rows[0] / 2) & (rows >= [3 * len(self._lags(E)) for E in dimensions])
        return max(int(enough.sum()), 1)


def calibrated_one_step(
    target: str,
    lags: Sequence[Lag],
    library: NeighbourLibrary,
    tuning: TuningResult,
    holdout: Holdout,
) -> NeighbourOneStep:
    """The one-step model, with intervals sized by its errors on held-out training rows."""
    method, rows = tuning.method, spaced_rows(library.training_set, _ROWS_FOR_INTERVALS)
    scorer = LeaveOneOutScorer(library, library.training_set.take(rows), holdout)
    if holdout == NeighbourOneStep.in_sample and len(library) <= method.quick_rows:
        # `fitted()` needs this pass over every row anyway, and the library keeps it.
        value, variance, nearest = (part[rows] for part in method.leave_one_out(library)[:3])
    else:
        value, variance, nearest = method.fits(library, scorer.queries, holdout)[:3]
    residuals = scorer.errors(value)
    # The easy rows of an extinct group would narrow the intervals of the living.
    living = ~library.extinction.covers(scorer.queries)
    living |= not living.any()
    errors = ErrorVariance.of(residuals[living], np.nan_to_num(variance[living]), nearest[living])
    skill = {name: float(x) for name, x in scorer.skill(np.mean(residuals**2)).items()}
    validation = {"exclude": holdout.radius} | skill
    return NeighbourOneStep(
        target, tuple(lags), library, method, errors, validation, tuning.profiles
    )
