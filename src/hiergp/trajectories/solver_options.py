"""The choice of a solver, of its inducing times, and of how many draws it conditions on."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.dense import DenseSolver
from hiergp.gp.hierarchical.inducing import Basis, choose_basis, extremes
from hiergp.gp.hierarchical.kalman import KalmanSolver
from hiergp.gp.hierarchical.multilevel import MultilevelSolver
from hiergp.trajectories.legacy_fits import format_1_draw_count, format_1_prefers_dense
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel

SolverName: TypeAlias = Literal["auto", "blocks", "dense"]

FEWEST_DRAWS = 12  # shifted to the mean of all, so few are enough where the data are many
MOST_DRAWS = 128  # their Monte Carlo error is then a few percent of an interval's width
_DRAWS_BY_SIZE = ((2_000, 150, MOST_DRAWS), (20_000, 300, 32))
"""The most rows, the largest matrix, and how many draws are then quick to predict with."""

# What the inducing times may miss, as a share of the noise's sd. The errors are bounds, at the most
# extreme parameters.
_PREDICTION_ERROR = 1e-4  # smooth kernels reach it with few times
_LEAST_LIKELIHOOD_ERROR = 1e-3  # however many rows there are
_SUMMED_VARIANCE = 0.05  # of that share over all rows, which is about the error of a log likelihood
_ROUGH_KERNEL_ERROR = 0.3  # beyond it, a rough kernel gets more than the usual inducing times
_DEFAULT_KERNEL_ERROR = 0.1  # its curves are then within about 0.001 on the standardised scale
_CAUTION_MARGIN = 2  # the noise that an error is judged by varies from draw to draw
_NOTABLE_ERROR = 0.01  # of inducing times that the user has set, or a kernel of the user's

# Numbers of inducing times.
_FOR_PREDICTIONS, _FOR_PARAMETERS = 48, 32  # of the default kernel; they cost next to nothing
_FOR_MANY_ROWS, _MANY_ROWS = 16, 5_000  # there each further time is costly
_USUAL_POINTS = 300  # a value of the likelihood takes milliseconds
_POINTS_ALLOWED = 60, 2500  # the second takes seconds
_MOST_DESIGN_CELLS = 6e7  # rows times inducing times: about a gigabyte of work arrays

_LONG_SERIES = 500  # visits, from which the Kalman filter is quicker than a Cholesky factor


@dataclass(frozen=True, eq=False)
class SolverOptions:
    """The user's `solver` and `inducing`, and the rules for what they leave open."""

    solver: SolverName = "auto"
    most: int | None = None
    times: FloatArray | None = None
    format_1: bool = False
    """Whether to choose the solver and the draws as a fit saved in format 1 did."""
    default_population: bool = False
    """The default kernel's drifting slope would ask for every distinct time, to no purpose."""
    fixed_basis: Basis | None = None
    """Inducing times that were chosen for a like model, and for these rows or more."""

    @property
    def is_automatic(self) -> bool:
        return self.solver == "auto" and self.most is None and self.times is None

    @property
    def tolerated_error(self) -> float:
        """As a share of the noise, the error of the inducing times that calls for no caution."""
        if self.default_population and self.most is None:
            return _CAUTION_MARGIN * _DEFAULT_KERNEL_ERROR
        return _NOTABLE_ERROR

    def basis(
        self,
        resolved: ResolvedModel,
        observations: Observations,
        thetas: FloatArray,
        *,
        predicting: bool = False,
    ) -> Basis:
        """Inducing times that serve every draw in `thetas`.

        Parameters need less accuracy than curves do: what the basis misses must only stay far
        below the noise, even when summed over the rows.
        """
        if self.fixed_basis is not None:
            return self.fixed_basis
        structure = resolved.structure
        noise = np.median(thetas[:, structure.slices["individual"].stop - 1])
        noise = np.hypot(noise, structure.noise_floor)
        share = max(_LEAST_LIKELIHOOD_ERROR, (_SUMMED_VARIANCE / len(observations)) ** 0.5)
        share = _PREDICTION_ERROR if predicting else share
        tolerance = 0.0 if self.most or self.times is not None else share * noise
        among = partial(choose_basis, structure, extremes(structure, thetas), observations.times)
        choose = partial(among, tolerance)
        if self.times is not None:
            return choose(len(self.times), self.times)
        if self.most:
            return choose(self.most)
        most = int(np.clip(_MOST_DESIGN_CELLS / len(observations), *_POINTS_ALLOWED))
        if self.default_population:
            enough = _FOR_MANY_ROWS if len(observations) > _MANY_ROWS else _FOR_PARAMETERS
            basis = choose(_FOR_PREDICTIONS if predicting else enough)
            if basis.error <= _DEFAULT_KERNEL_ERROR * noise:
                return basis
            choose = partial(among, _DEFAULT_KERNEL_ERROR * noise)
        if predicting or most <= _USUAL_POINTS:
            return choose(most)
        basis = choose(_USUAL_POINTS)
        return basis if basis.error < _ROUGH_KERNEL_ERROR * noise else choose(most)

    def build(
        self, resolved: ResolvedModel, observations: Observations, basis: Basis
    ) -> BlockSolver | DenseSolver:
        if "volatility" in resolved.vary:  # only blocks keep the shared curves' weights apart
            return block_solver(resolved, observations, basis)
        if self.solver == "dense":
            return DenseSolver(resolved.structure, observations.visits)
        long = has_long_series(observations)
        alike = not (resolved.vary or resolved.levels or observations.censored.any())
        if long and alike and KalmanSolver.suits(resolved.individual, observations.times[0]):
            return KalmanSolver(
                resolved.structure, observations.visits, basis, observations.arm_count
            )
        blocks = block_solver(resolved, observations, basis)
        if self.format_1:
            dense_is_smaller = format_1_prefers_dense(blocks)
        else:
            # The block solver factorises a matrix of the inducing times for each arm.
            dense_is_smaller = (
                len(observations) ** 2 <= 2 * observations.arm_count * len(basis) ** 2
            )
        if self.is_automatic and dense_is_smaller:
            return DenseSolver(resolved.structure, observations.visits)
        return blocks

    def draw_count(
        self, observations: Observations, basis: Basis, solver: BlockSolver | DenseSolver
    ) -> int:
        """How many draws of the parameters to average over. With more data they differ less."""
        if self.format_1:
            return format_1_draw_count(solver)
        rows = len(observations)
        longest_series = np.bincount(observations.visits.individual).max()
        order = rows if self.solver == "dense" else max(longest_series, len(basis))
        for most_rows, largest, count in _DRAWS_BY_SIZE:
            if rows <= most_rows and order <= largest:
                return count
        return FEWEST_DRAWS


def has_long_series(observations: Observations) -> bool:
    """Whether the Kalman filter is worth using."""
    return bool(np.bincount(observations.visits.individual).max() >= _LONG_SERIES)


def block_solver(
    resolved: ResolvedModel, observations: Observations, basis: Basis, share: bool = True
) -> BlockSolver:
    """Without `share`, each row may have a noise variance of its own."""
    kind = MultilevelSolver if resolved.levels else BlockSolver
    share = share and not observations.censored.any()
    return kind(resolved.structure, observations.visits, basis, observations.arm_count, share)
