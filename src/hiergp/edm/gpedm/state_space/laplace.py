"""Laplace's approximation to a candidate's posterior and evidence, by Fisher scoring."""

import math
from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.edm.gpedm.state_space.hierarchy import NormalPosterior, by_group, times
from hiergp.edm.gpedm.state_space.likelihood import Score, Series, filter_score
from hiergp.edm.gpedm.state_space.parameters import LEVEL, LOG_NOISE, SPLIT, WEIGHTS
from hiergp.edm.gpedm.state_space.prior import Key, TransitionPrior

_MAX_ITERATIONS = 30  # most searches take under ten
_MAX_HALVINGS = 5  # a step that fails at 1/16 of its length is at the mode, but for rounding
_LONGEST_STEP = 1.5  # in a logarithm or logit, where the quadratic is a poor guide further out
_MAX_INFORMATION = 1e15  # beside it, double precision would lose the prior
# A rise in the log posterior that changes no weight. Longer series have larger gaps in evidence.
_TOLERANCE, _TOLERANCE_PER_STEP = 0.03, 2e-4


@dataclass(frozen=True, eq=False)
class Estimate:
    """A candidate at the mode of its parameters, given the mode of its hyperparameters."""

    prior: TransitionPrior
    hyper: FloatArray
    centre: FloatArray
    """The parameters' prior mean."""
    parts: FloatArray
    """The shared departure from `centre`, then any group's deviation from that."""
    score: Score
    posterior: NormalPosterior
    log_evidence: float
    iterations: int
    converged: bool

    @property
    def theta(self) -> FloatArray:
        return self.centre + by_group(self.parts)

    @property
    def readings(self) -> int:
        return int(np.count_nonzero(self.score.precision))

    @property
    def shared(self) -> FloatArray:
        return self.centre + self.parts[0]

    @property
    def hyperparameters(self) -> dict[Key, float]:
        return dict(zip(self.prior.keys, self.hyper.tolist(), strict=True))

    def parts_for(self, prior: TransitionPrior) -> FloatArray:
        """These parameters as a start for another candidate, as far as it has the same terms."""
        parts = prior.no_departures()
        rows = slice(None) if len(parts) == len(self.parts) else slice(1)
        parts[rows, :WEIGHTS] = self.parts[rows, :WEIGHTS]
        known = {term.tobytes(): j for j, term in enumerate(self.prior.basis.functions)}
        for j, term in enumerate(prior.basis.functions):
            if (earlier := known.get(term.tobytes())) is not None:
                parts[rows, WEIGHTS + j] = self.parts[rows, WEIGHTS + earlier]
        return parts


def estimate(
    series: Series,
    prior: TransitionPrior,
    parts: FloatArray,
    *,
    split: float | None = None,
    hyper: FloatArray | None = None,
    burn_in: int = 0,
) -> Estimate:
    """Alternate scoring steps in the parameters, from `parts`, and in the hyperparameters.

    `split` and `hyper` are held if they are given. The hyperparameters wait for `burn_in` steps.
    """
    search = _Scoring(series, prior, parts, split, prior.start if hyper is None else hyper)
    tolerance = _TOLERANCE + _TOLERANCE_PER_STEP * len(series.values)
    converged, iteration = False, 0
    while not converged and iteration < _MAX_ITERATIONS:
        search.approximate()
        gain = 0.0
        if hyper is None:
            gain = search.step_hyperparameters(tolerance) if iteration >= burn_in else math.inf
        rise = search.step_parameters(tolerance)
        converged = max(rise, gain) < tolerance and iteration > 0
        iteration += 1
    found = search.hyper, search.centre, search.parts, search.score, search.posterior
    return Estimate(prior, *found, search.log_evidence(), iteration, converged)


class _Scoring:
    """The state of the search."""

    def __init__(
        self,
        series: Series,
        prior: TransitionPrior,
        parts: FloatArray,
        split: float | None,
        hyper: FloatArray,
    ) -> None:
        self.series, self.prior, self.split = series, prior, split
        self.centre, self.parts = prior.mean.copy(), parts.copy()
        if split is not None:
            self.centre[SPLIT], self.parts[:, SPLIT] = split, 0
        self.score = self._run(self.parts)
        if not _is_stable(self.score):
            self.parts[:, LEVEL:] = 0
            self.score = self._run(self.parts)
        self._set_hyper(hyper)
        self._effective_parameters = np.zeros(len(self.score.gradient))
        self._occam, self._length = 0.0, 1.0

    def approximate(self) -> None:
        """The posterior under the likelihood's quadratic about the current parameters."""
        linear = self.score.gradient + times(self.score.information, by_group(self.parts))
        # Integrating out the weights raises the noise, as REML's degrees of freedom do.
        linear[:, LOG_NOISE] += self._effective_parameters
        self.posterior = NormalPosterior(self.score.information, linear, self._variance)

    def step_hyperparameters(self, tolerance: float) -> float:
        """Returns the rise in log evidence that the last step expected."""
        # After a shortened step the quadratic is not to be trusted as far as its own mode.
        trusted = self._length == 1
        for _ in range(2 if trusted else 1):
            gain = self._mackay_step(self.posterior.parts if trusted else self.parts)
            self.approximate()
            if gain < tolerance:
                break
        return gain

    def step_parameters(self, tolerance: float) -> float:
        """A scoring step, halved until it helps. Returns the rise in the log posterior."""
        step, before = self.posterior.parts - self.parts, self._objective(self.score, self.parts)
        longest = _LONGEST_STEP / (np.abs(step[:, :LEVEL]).max() + 1e-300)
        self._length, rise = min(1.0, 2 * self._length, longest), 0.0
        for _ in range(_MAX_HALVINGS):
            parts = self.parts + self._length * step
            score = self._run(parts)
            change = self._objective(score, parts) - before
            if change > -tolerance / 10 and _is_stable(score):
                self.score, self.parts, rise = score, parts, change
                break
            self._length /= 2
        determined = (1 - self.posterior.unexplained[:, LEVEL:]).sum(axis=1)
        determined[0] /= len(self._effective_parameters)
        self._effective_parameters = by_group(determined)
        return rise

    def log_evidence(self) -> float:
        fit = self.score.log_density.sum() - self._penalty(self.parts)
        return float(fit + self._occam - self.posterior.log_determinant / 2)

    def _mackay_step(self, parts: FloatArray) -> float:
        """A variance's information is about half the number of parameters determined under it."""
        prior, determined = self.prior, np.maximum(1 - self.posterior.unexplained, 0)
        size = parts**2 * self._precision
        if len(parts) > 1:
            determined, size = (np.vstack([x[0], x[1:].sum(axis=0)]) for x in (determined, size))
        slopes = self._slopes.reshape(-1, len(self.hyper)) * prior.hyper_sd
        standard = (self.hyper - prior.hyper_mean) / prior.hyper_sd
        gradient = (size - determined).ravel() @ slopes / 2 - standard
        information = slopes.T * (size + determined).ravel() / 4 @ slopes + np.eye(len(standard))
        step = np.linalg.solve(information, gradient)
        self._occam = -(standard @ standard + np.linalg.slogdet(information)[1]) / 2
        self._set_hyper(self.hyper + np.clip(step * prior.hyper_sd, -_LONGEST_STEP, _LONGEST_STEP))
        return float(gradient @ step / 2)

    def _set_hyper(self, hyper: FloatArray) -> None:
        self.hyper = hyper
        self._variance, self._slopes = self.prior.variances(hyper)
        if self.split is not None:
            self._variance[:, SPLIT] = 0
        precision = np.where(self._variance > 0, 1 / (self._variance + 1e-300), 0)
        self._precision = precision[np.minimum(np.arange(len(self.parts)), 1)]

    def _run(self, parts: FloatArray) -> Score:
        basis, theta = self.prior.basis, self.centre + by_group(parts)
        return filter_score(
            self.series, basis.factors, basis.highest, basis.raw, self.prior.persistence, theta
        )

    def _objective(self, score: Score, parts: FloatArray) -> float:
        restricted = self._effective_parameters @ by_group(parts[:, LOG_NOISE])
        return float(score.log_density.sum() + restricted - self._penalty(parts))

    def _penalty(self, parts: FloatArray) -> float:
        return float(np.vdot(parts**2, self._precision) / 2)


def _is_stable(score: Score) -> bool:
    """Whether the filter forgot its past. If it does not, its derivatives grow without bound."""
    return bool(score.information.max() < _MAX_INFORMATION)
