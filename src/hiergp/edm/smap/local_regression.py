"""Weighted linear fits around many states: what every S-map does, in memory linear in the rows.

The products of each library row's (1, x, y) are formed once. One matrix product with the weights
of a block of states then gives all their Gram matrices.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias, TypeVar, get_args

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.data.lags import States
from hiergp.edm._native.distances import Views
from hiergp.edm._native.elastic_net import fit_each, fit_grid
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.one_step import LocalFits
from hiergp.edm.smap.tuning import LeaveOneOutScorer
from hiergp.errors import DataError, require_within_limit
from hiergp.parallel import parallel_map

Result = TypeVar("Result")
LocalSolver: TypeAlias = Callable[["LocalRegressions", FloatArray, FloatArray], FloatArray]
"""From the weights and the predictors of some states, to their rows of `fit_each`."""

KernelName: TypeAlias = Literal["exponential", "epanechnikov", "tricube", "matern"]
KERNELS: tuple[KernelName, ...] = get_args(KernelName)

MOST_ROWS = 1_000_000  # every prediction weighs every row
MOST_WEIGHTS = 2.5e11  # those of `fitted()` on 500,000 rows
MOST_ROWS_TUNED_ON = 5000  # so that tuning costs no more on a longer series
_CELLS_PER_BLOCK = 1 << 17  # a megabyte of weights, which stays in the cache
_PAIRS_PER_JOB = 1 << 22  # enough work to repay handing it to a thread


class Penalties(NamedTuple):
    """Pairs of penalties, each predictor's factor, and whether they act on local z-scores."""

    l1: FloatArray
    l2: FloatArray
    factors: FloatArray
    standardise: bool = False

    @classmethod
    def grid(
        cls,
        alphas: Sequence[float] | FloatArray,
        penalties: Sequence[float] | FloatArray,
        factors: FloatArray,
        standardise: bool = False,
    ) -> "Penalties":
        """Every alpha for the first penalty, then for the second, and so on."""
        alphas, penalties = np.asarray(alphas), np.asarray(penalties)
        l1, l2 = np.outer(penalties, alphas), np.outer(penalties, 1 - alphas)
        return cls(l1.ravel(), l2.ravel(), factors, standardise)

    def fits(self, sums: FloatArray, states: FloatArray) -> FloatArray:
        """The rows of `fit_each` at the first pair of penalties."""
        fits = np.empty((len(states), len(self.factors) + 3))
        fit_each(sums, states, self.l1[0], self.l2[0], self.factors, self.standardise, fits)
        return fits

    def values(self, sums: FloatArray, states: FloatArray) -> FloatArray:
        """(thetas, states, pairs): the predictions, from sums (thetas, states, products)."""
        if len(self.l1) == 1:  # so a plain S-map never waits for the grid's solver to compile
            return np.array([self.fits(theta_sums, states)[:, :1] for theta_sums in sums])
        values = np.empty((*sums.shape[:2], len(self.l1)))
        fit_grid(sums, states, *self, values)
        return values


class QueryBlock(NamedTuple):
    """Some of the query states, with their predictors and their distances to the library."""

    rows: slice
    predictors: FloatArray
    distances: FloatArray
    means: FloatArray


class LocalRegressions:
    """Local regressions on one library. `basis` turns the centred predictors into those fitted."""

    def __init__(
        self,
        library: NeighbourLibrary,
        kernel: KernelName = "exponential",
        views: Views | None = None,
        basis: FloatArray | None = None,
    ) -> None:
        size, width = len(library), library.predictors + 2
        _require_capacity(size, width)
        self.library, self.kernel, self.basis = library, kernel, basis
        self.views = views or Views.euclidean(library.predictors)
        self._by_lag = np.ascontiguousarray(library.x.T)
        self._centre = library.x[:, : library.predictors].mean(axis=0)
        self.mean_response = float(library.y.mean())
        self.design = np.column_stack(
            [np.ones(size), self._predictors(library.x), library.y - self.mean_response]
        )
        left, right = np.tril_indices(self.design.shape[1])
        self.products = self.design.take(left, axis=1) * self.design.take(right, axis=1)

    def fits(
        self, theta: float, solve: LocalSolver, states: States, holdout: Holdout | None
    ) -> LocalFits:
        def work(block: QueryBlock) -> tuple[FloatArray, FloatArray]:
            nearest = block.distances.min(axis=1)
            weights = kernel_weights(self.kernel, theta, block.distances, block.means)
            return solve(self, weights, block.predictors), nearest

        parts = self._each_block(work, states, holdout)
        fits, nearest = map(np.concatenate, zip(*parts, strict=True))
        fits[np.isnan(fits[:, 0])] = np.nan
        slopes = fits[:, 3:] if self.basis is None else fits[:, 3:] @ self.basis.T
        return LocalFits(fits[:, 0] + self.mean_response, fits[:, 2], nearest, slopes)

    def errors(
        self, scorer: LeaveOneOutScorer, thetas: FloatArray, penalties: Penalties
    ) -> FloatArray:
        """(2, thetas, pairs of penalties): the mean squared and the mean absolute error."""

        def work(block: QueryBlock) -> FloatArray:
            sums = np.empty((len(thetas), len(block.means), self.products.shape[1]))
            for theta, theta_sums in zip(thetas, sums, strict=True):
                weights = kernel_weights(self.kernel, theta, block.distances.copy(), block.means)
                np.matmul(weights, self.products, out=theta_sums)
            values = penalties.values(sums, block.predictors)
            return scorer.losses(values.transpose(0, 2, 1) + self.mean_response, block.rows)

        return np.sum(self._each_block(work, scorer.queries, scorer.holdout), axis=0)

    def _each_block(
        self, work: Callable[[QueryBlock], Result], states: States, holdout: Holdout | None
    ) -> list[Result]:
        """`work` on each block of states in turn, in parallel."""
        require_within_limit(
            float(len(states)) * len(self.library),
            MOST_WEIGHTS,
            f"An S-map of {len(self.library):,} rows, at {len(states):,} states,",
            "weights",
            "Give predict or jacobian a table of fewer rows, fit the latest rows, or use Simplex.",
        )
        x = np.ascontiguousarray(self.library.scaled(states))
        exclusion = self.library.exclusion(states, holdout)
        size = int(np.clip(_CELLS_PER_BLOCK // len(self.library), 32, 128))
        blocks = [slice(start, start + size) for start in range(0, len(x) or 1, size)]
        per_job = max(1, _PAIRS_PER_JOB // (size * len(self.library)))

        def block(rows: slice) -> QueryBlock:
            measured = self.views.distances(self._by_lag, x[rows], exclusion.take(rows))
            return QueryBlock(rows, self._predictors(x[rows]), *measured)

        def run(first: int) -> list[Result]:
            return [work(block(rows)) for rows in blocks[first : first + per_job]]

        jobs = parallel_map(run, range(0, len(blocks), per_job), "Local fits", threads=True)
        return [result for job in jobs for result in job]

    def _predictors(self, x: FloatArray) -> FloatArray:
        centred = x[:, : self.library.predictors] - self._centre
        return centred if self.basis is None else centred @ self.basis


def kernel_weights(
    kernel: KernelName, theta: float, distances: FloatArray, means: FloatArray
) -> FloatArray:
    """exp(-θ d / mean d), or a kernel of radius θ. With no row inside, all get equal weight.

    The distances may be overwritten.
    """
    theta = max(theta, 1e-100)  # so that 0 × ∞ gives an excluded row weight 0
    if kernel == "exponential":
        distances *= (-theta / np.where(means > 0, means, 1))[:, None]
        return np.exp(distances, out=distances)
    u = np.minimum(distances / theta, 1000 if kernel == "matern" else 1)
    if kernel == "matern":
        weights = (1 + math.sqrt(3) * u) * np.exp(-math.sqrt(3) * u)
    elif kernel == "epanechnikov":
        weights = 0.75 * (1 - u * u)
    else:
        near = 1 - u * u * u
        weights = near * near * near
    no_neighbours = weights.sum(axis=1) < 1e-200
    weights[no_neighbours] = np.isfinite(distances[no_neighbours])
    return weights


def grid_errors(
    local: LocalRegressions,
    scorer: LeaveOneOutScorer,
    axes: dict[str, FloatArray],
    factors: FloatArray,
    standardise: bool = False,
) -> FloatArray:
    """Mean squared and absolute errors by theta, alpha and penalty, fitted largest first."""
    penalties = Penalties.grid(axes["alpha"], axes["penalty"][::-1], factors, standardise)
    errors = local.errors(scorer, axes["theta"], penalties)
    return errors.reshape(2, len(axes["theta"]), -1, len(axes["alpha"])).mT[..., ::-1]


def solve_elastic_net(
    penalties: Penalties, local: LocalRegressions, weights: FloatArray, states: FloatArray
) -> FloatArray:
    return penalties.fits(weights @ local.products, states)


def _require_capacity(rows: int, width: int) -> None:
    if rows > MOST_ROWS:
        raise DataError(
            f"An S-map weighs every row for every prediction, and takes at most {MOST_ROWS:,} "
            f"rows, not {rows:,}. Use the latest rows, Simplex or GPEDM."
        )
    require_memory(
        12.0 * (rows + 2000) * width**2 + 1000.0 * rows,
        f"An S-map of {rows:,} rows and {width - 2:,} predictors",
        "Use fewer predictors or rows.",
    )
