"""Weighted linear fits around many states: what every S-map does, in memory linear in the rows.

The products of each library row's (1, x, y) are formed once. One matrix product with the weights
of a block of states then gives all their Gram matrices.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.data.lags import States
from hiergp.edm._native.distances import Views
from hiergp.edm.holdout import Holdout
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.edm.smap.one_step import LocalFits
from hiergp.edm.smap.penalties import Penalties
from hiergp.edm.smap.tuning import Trial
from hiergp.edm.smap.weights import kernel_weights
from hiergp.errors import DataError
from hiergp.parallel import parallel_map

Result = TypeVar("Result")
Solve: TypeAlias = Callable[["Regressions", FloatArray, FloatArray], FloatArray]
"""From the weights and the predictors of some states, to their rows of `fit_each`."""

MOST_ROWS = 1_000_000
MOST_ROWS_TUNED_ON = 5000
_CELLS_PER_BLOCK = 1 << 17
_PAIRS_PER_JOB = 1 << 22


class Block(NamedTuple):
    """Some of the states asked for, with their predictors and their distances to the library."""

    rows: slice
    predictors: FloatArray
    distances: FloatArray
    means: FloatArray


class Regressions:
    """Local regressions on one library. `basis` turns the centred predictors into those fitted."""

    def __init__(
        self,
        library: NeighbourLibrary,
        kernel: str = "exponential",
        views: Views | None = None,
        basis: FloatArray | None = None,
    ) -> None:
        size, width = len(library), library.predictors + 2
        _require_room(size, width)
        self.library, self.kernel, self.basis = library, kernel, basis
        self.views = views or Views.euclidean(library.predictors)
        self._by_lag = np.ascontiguousarray(library.x.T)
        self._centre = library.x[:, : library.predictors].mean(axis=0)
        self.level = float(library.y.mean())
        self.design = np.column_stack(
            [np.ones(size), self._predictors(library.x), library.y - self.level]
        )
        left, right = np.tril_indices(self.design.shape[1])
        self.products = self.design.take(left, axis=1) * self.design.take(right, axis=1)

    def fits(
        self, theta: float, solve: Solve, states: States, holdout: Holdout | None
    ) -> LocalFits:
        def work(block: Block) -> tuple[FloatArray, FloatArray]:
            nearest = block.distances.min(axis=1)
            weights = kernel_weights(self.kernel, theta, block.distances, block.means)
            return solve(self, weights, block.predictors), nearest

        parts = self._each_block(work, states, holdout)
        fits, nearest = map(np.concatenate, zip(*parts, strict=True))
        fits[np.isnan(fits[:, 0])] = np.nan
        slopes = fits[:, 3:] if self.basis is None else fits[:, 3:] @ self.basis.T
        return LocalFits(fits[:, 0] + self.level, fits[:, 2], nearest, slopes)

    def errors(self, trial: Trial, thetas: FloatArray, penalties: Penalties) -> FloatArray:
        """(2, thetas, pairs of penalties): the mean squared and the mean absolute error."""

        def work(block: Block) -> FloatArray:
            sums = np.empty((len(thetas), len(block.means), self.products.shape[1]))
            for theta, own in zip(thetas, sums, strict=True):
                weights = kernel_weights(self.kernel, theta, block.distances.copy(), block.means)
                np.matmul(weights, self.products, out=own)
            values = penalties.values(sums, block.predictors)
            return trial.losses(values.transpose(0, 2, 1) + self.level, block.rows)

        return np.sum(self._each_block(work, trial.asked, trial.holdout), axis=0)

    def _each_block(
        self, work: Callable[[Block], Result], states: States, holdout: Holdout | None
    ) -> list[Result]:
        """`work` on each block of states in turn, spread over the cores."""
        x = np.ascontiguousarray(self.library.scaled(states))
        hidden = self.library.hidden(states, holdout)
        size = int(np.clip(_CELLS_PER_BLOCK // len(self.library), 32, 128))
        blocks = [slice(start, start + size) for start in range(0, len(x) or 1, size)]
        per_job = max(1, _PAIRS_PER_JOB // (size * len(self.library)))

        def block(rows: slice) -> Block:
            measured = self.views.distances(self._by_lag, x[rows], hidden.take(rows))
            return Block(rows, self._predictors(x[rows]), *measured)

        def run(first: int) -> list[Result]:
            return [work(block(rows)) for rows in blocks[first : first + per_job]]

        jobs = parallel_map(run, range(0, len(blocks), per_job), "Local fits", threads=True)
        return [result for job in jobs for result in job]

    def _predictors(self, x: FloatArray) -> FloatArray:
        centred = x[:, : self.library.predictors] - self._centre
        return centred if self.basis is None else centred @ self.basis


def _require_room(rows: int, width: int) -> None:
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
