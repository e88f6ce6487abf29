"""Weighted linear fits around many states: what every S-map does, in memory linear in the rows.

The products of each library row's (1, x, y) are formed once. One matrix product with the weights
of a block of states then gives all their Gram matrices.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from hiergp.arrays import FloatArray
from hiergp.data.lags import States
from hiergp.embedding.holdout import Holdout
from hiergp.errors import DataError
from hiergp.limits import require_memory
from hiergp.parallel import parallel_map
from hiergp.smap.elastic import fit_each
from hiergp.smap.grid import fit_grid
from hiergp.smap.library import NeighbourLibrary
from hiergp.smap.rule import LocalFits
from hiergp.smap.tuning import Trial
from hiergp.smap.weights import Views, kernel_weights

Result = TypeVar("Result")

MOST_ROWS = 1_000_000
MOST_ROWS_TUNED_ON = 5000
_CELLS_PER_BLOCK = 1 << 17
_PAIRS_PER_JOB = 1 << 22


class Penalties(NamedTuple):
    """Pairs of penalties, each predictor's share, and whether they act on local z-scores."""

    l1: FloatArray
    l2: FloatArray
    factors: FloatArray
    standardise: bool = False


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

    def each_block(
        self, work: Callable[[Block], Result], states: States, holdout: Holdout | None
    ) -> list[Result]:
        """`work` on each block of states in turn, spread over the cores."""
        x = np.ascontiguousarray(self.library.scaled(states))
        hidden = self.library.hidden(states, holdout)
        size = int(np.clip(_CELLS_PER_BLOCK // len(self.library), 16, 128))
        per_job = size * max(1, _PAIRS_PER_JOB // (size * len(self.library)))

        def run(first: int) -> list[Result]:
            results = []
            for start in range(first, min(first + per_job, len(x) or 1), size):
                rows = slice(start, start + size)
                measured = self.views.distances(self._by_lag, x[rows], hidden.take(rows))
                results.append(work(Block(rows, self._predictors(x[rows]), *measured)))
            return results

        jobs = parallel_map(run, range(0, len(x) or 1, per_job), "Local fits", threads=True)
        return [result for job in jobs for result in job]

    def weights(self, block: Block, theta: float) -> FloatArray:
        out = np.empty_like(block.distances)
        return kernel_weights(self.kernel, theta, block.distances, block.means, out)

    def solve(self, block: Block, weights: FloatArray, penalties: Penalties) -> FloatArray:
        """The rows of `fit_each`, at a single pair of penalties."""
        fits = np.empty((len(weights), len(penalties.factors) + 3))
        single = penalties.l1[0], penalties.l2[0], *penalties[2:]
        fit_each(weights @ self.products, block.predictors, *single, fits)
        return fits

    def fits(
        self, work: Callable[[Block], FloatArray], states: States, holdout: Holdout | None
    ) -> LocalFits:
        """The fits at `states`, where `work` gives the rows of `fit_each` for a block."""
        parts = self.each_block(lambda b: (work(b), b.distances.min(axis=1)), states, holdout)
        fits, nearest = map(np.concatenate, zip(*parts, strict=True))
        fits[np.isnan(fits[:, 0])] = np.nan
        slopes = fits[:, 3:] if self.basis is None else fits[:, 3:] @ self.basis.T
        return LocalFits(fits[:, 0] + self.level, fits[:, 2], nearest, slopes)

    def errors(self, trial: Trial, thetas: FloatArray, penalties: Penalties) -> FloatArray:
        """(2, thetas, pairs of penalties): the mean squared and the mean absolute error."""
        work = partial(self._losses, trial, thetas, penalties)
        return np.sum(self.each_block(work, trial.asked, trial.holdout), axis=0)

    def _losses(
        self, trial: Trial, thetas: FloatArray, penalties: Penalties, block: Block
    ) -> FloatArray:
        sums = np.empty((len(thetas), len(block.means), self.products.shape[1]))
        for theta, own in zip(thetas, sums, strict=True):
            np.matmul(self.weights(block, theta), self.products, out=own)
        values = np.empty((*sums.shape[:2], len(penalties.l1)))
        fit_grid(sums, block.predictors, *penalties, values)
        return trial.losses(values.transpose(0, 2, 1) + self.level, block.rows)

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
