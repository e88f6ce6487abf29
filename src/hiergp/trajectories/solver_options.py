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

FEWEST_DRAWS = 12
MOST_DRAWS = 128
_MANY_ROWS = 5_000
_FEWEST_POINTS = 16
_USUAL_POINTS = 300
_MOST_POINTS = 2500
_MOST_DESIGN_CELLS = 6e7
_LONG_SERIES = 500


@dataclass(frozen=True, eq=False)
class SolverOptions:
    """The user's `solver` and `inducing`, and the rules for what they leave open."""

    solver: SolverName = "auto"
    most: int | None = None
    times: FloatArray | None = None
    format_1: bool = False
    """Whether to choose the solver and the draws as a fit saved in format 1 did."""
    default_population: bool = False
    """Its drifting slope would ask for every distinct time, long after that stops mattering."""
    held_basis: Basis | None = None
    """Inducing times that were chosen for a like model, and for these rows or more."""

    @property
    def is_automatic(self) -> bool:
        return self.solver == "auto" and self.most is None and self.times is None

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
        if self.held_basis is not None:
            return self.held_basis
        structure = resolved.structure
        noise = np.median(thetas[:, structure.slices["individual"].stop - 1])
        noise = np.hypot(noise, structure.noise_floor)
        share = 1e-4 if predicting else max(1e-3, (0.05 / len(observations)) ** 0.5)
        tolerance = 0.0 if self.most or self.times is not None else share * noise
        among = partial(choose_basis, structure, extremes(structure, thetas), observations.times)
        choose = partial(among, tolerance)
        if self.times is not None:
            return choose(len(self.times), self.times)
        most = self.most or int(np.clip(_MOST_DESIGN_CELLS / len(observations), 60, _MOST_POINTS))
        if self.default_population and not self.most:
            enough, error = (64, 0.01 * noise) if predicting else (32, 0.05 * noise)
            if len(observations) > _MANY_ROWS:  # each further time is costly
                enough = _FEWEST_POINTS
            if (basis := choose(min(enough, most))).error <= error:
                return basis
            choose = partial(among, error)
        if self.most or predicting or most <= _USUAL_POINTS:
            return choose(most)
        basis = choose(_USUAL_POINTS)
        return basis if basis.error < 0.3 * noise else choose(most)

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
        if rows <= 2_000 and order <= 150:
            return MOST_DRAWS
        if rows <= 20_000 and order <= 300:
            return 32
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
