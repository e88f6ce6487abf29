"""How a response's parameters would move if some observations were left out.

About the fit, the one-step predictions are linear in the parameters. So the model is a Bayesian
linear regression on the filter's derivatives, with the noise and the hyperparameters held.
"""

from collections.abc import Iterable

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.edm.gpedm.state_space.hierarchy import NormalPosterior, by_group, times
from hiergp.edm.gpedm.state_space.likelihood import Series, filter_score
from hiergp.edm.gpedm.state_space.parameters import LEVEL
from hiergp.edm.gpedm.state_space.transitions import Transition


class LinearisedFit:
    """`shift` and `variance` have a row for each step, which the `hide` methods fill in.

    They are the change in the step's parameters, and in the variance of its prediction.
    """

    def __init__(self, series: Series, transition: Transition) -> None:
        basis, self._group = transition.basis, series.group
        theta = transition.mean[: max(len(transition.mean) - 1, 1)]
        score = filter_score(
            series, basis.factors, basis.highest, basis.raw, transition.persistence, theta
        )
        self.design, self._precision = score.design, score.precision
        self._variance = transition.prior_variance.copy()
        self.design[:, :LEVEL] = self._variance[:, :LEVEL] = 0
        departure = (theta - transition.prior_mean)[self._group]
        self._response = score.residual + np.vecdot(self.design, departure)
        self._sums = self._sums_over(np.arange(len(self._group)), len(theta))
        full = NormalPosterior(*self._sums, self._variance)
        self._mean, self._covariance = by_group(full.parts), full.covariance
        self.shift, self.variance = np.zeros(self.design.shape), np.zeros(len(self.design))

    def hide_within_group(self, sets: Iterable[tuple[IntArray, IntArray]]) -> None:
        """For pairs of queried and hidden steps, where each pair lies in one group."""
        for own, rows in sets:
            g, root = self._group[rows[0]], np.sqrt(self._precision[rows])
            design = self.design[rows] * root[:, None]
            cross = self._covariance[g] @ design.T
            gain = cross @ np.linalg.inv(np.eye(len(rows)) - design @ cross)
            self.shift[own] = gain @ (design @ self._mean[g] - root * self._response[rows])
            self.variance[own] = np.vecdot(self.design[own] @ gain, self.design[own] @ cross)

    def hide(self, sets: Iterable[tuple[IntArray, IntArray]]) -> None:
        """For any pairs of queried and hidden steps."""
        for queries, hidden in sets:
            lost = self._sums_over(hidden, len(self._mean))
            self._record(queries, self._sums[0] - lost[0], self._sums[1] - lost[1])

    def reveal(self, sets: Iterable[tuple[IntArray, IntArray]]) -> None:
        """Start with all steps hidden. Each pair reveals more steps before its queries."""
        information, linear = (np.zeros_like(part) for part in self._sums)
        for queries, revealed in sets:
            gained = self._sums_over(revealed, len(self._mean))
            information, linear = information + gained[0], linear + gained[1]
            self._record(queries, information, linear)

    def _record(self, queries: IntArray, information: FloatArray, linear: FloatArray) -> None:
        posterior, group = (
            NormalPosterior(information, linear, self._variance),
            self._group[queries],
        )
        self.shift[queries] = (by_group(posterior.parts) - self._mean)[group]
        wider = posterior.covariance[group] - self._covariance[group]
        self.variance[queries] = np.vecdot(times(wider, self.design[queries]), self.design[queries])

    def _sums_over(self, rows: IntArray, groups: int) -> tuple[FloatArray, FloatArray]:
        """The regression's information and linear term, by group."""
        size, group = self.design.shape[1], self._group[rows]
        information, linear = np.zeros((groups, size, size)), np.zeros((groups, size))
        for g in np.unique(group):
            own = rows[group == g]
            weighted = self.design[own].T * self._precision[own]
            information[g], linear[g] = weighted @ self.design[own], weighted @ self._response[own]
        return information, linear
