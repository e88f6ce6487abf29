"""The exact and sparse solvers against plain dense formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import finite_differences

from hiergp.gp.kernels.edm import ARD, DotProduct, GroupCorrelation, GroupedKernel
from hiergp.gp.pairs import Grid, Points
from hiergp.gp.solvers.exact import ExactSolver
from hiergp.gp.solvers.sparse import SparseSolver, choose_inducing_points
from hiergp.kernels import Matern32, Matern52

RNG = np.random.default_rng(5)
POINTS = Points(RNG.normal(3, 1, (40, 2)), RNG.integers(0, 3, 40))
NEW = Points(RNG.normal(3, 1, (6, 2)), RNG.integers(0, 4, 6))
Y = np.sin(POINTS.x.sum(axis=1)) + 0.2 * RNG.normal(size=40)
INDUCING = POINTS.take(np.arange(0, 40, 4))
LENGTHS = {"a": 1, "b": 1}
KERNELS = {
    "grouped": (GroupedKernel((ARD(LENGTHS, 1), GroupCorrelation(0.5))), [0.6, 0.2, 1.3, 0.7]),
    "sum": (Matern52(LENGTHS) + DotProduct(3.0, 0.5, level=2.0), [0.9, 2.0, 1.1]),
    "product": (Matern32(LENGTHS) * Matern52(LENGTHS), [1.5, 2.0, 1.1, 3.0, 1.2, 0.8]),
}


class Dense:
    """Every quantity from explicit inverses. Sparse kinds use the Nyström covariance."""

    def __init__(self, kind, name, values=None):
        self.kernel, theta = KERNELS[name]
        self.values = np.append(theta, 0.1) if values is None else values
        self.theta, self.noise, self.kind = self.values[:-1], self.values[-1], kind
        self.S = self.through(self.k(POINTS, self.inducing_points)) + self.noise * np.eye(len(Y))

    @property
    def inducing_points(self):
        return POINTS if self.kind == "exact" else INDUCING

    def solver(self):
        given = self.kernel, self.theta, self.noise, POINTS, Y
        if self.kind == "exact":
            return ExactSolver(*given)
        return SparseSolver(*given, INDUCING, bound=self.kind == "bound")

    def k(self, a, b):
        return self.kernel.value(self.theta, Grid(a, b))

    def through(self, cross):
        if self.kind == "exact":
            return cross
        return cross @ np.linalg.solve(self.k(INDUCING, INDUCING), self.k(INDUCING, POINTS))

    def log_likelihood(self):
        missed = np.trace(self.k(POINTS, POINTS) - self.S) / self.noise + len(Y)
        plain = Y @ np.linalg.solve(self.S, Y) + np.linalg.slogdet(2 * np.pi * self.S)[1]
        return -(plain + (self.kind == "bound") * missed) / 2

    def moments(self, points, keep, step=1e-4):
        """The function and its slope along column 1, the latter as a difference of two points."""
        shifts = [Points(points.x + np.array([0, h]), points.group) for h in (0, step, -step)]
        joint = Points(np.vstack([p.x for p in shifts]), np.tile(points.group, 3))
        take = np.kron([[1, 0, 0], [0, 0.5 / step, -0.5 / step]], np.eye(len(points.x)))
        cross = (take @ self.through(self.k(joint, self.inducing_points)))[:, keep]
        gain = cross @ np.linalg.inv(self.S[np.ix_(keep, keep)])
        covariance = take @ self.k(joint, joint) @ take.T - gain @ cross.T
        with_value = np.append(
            covariance.diagonal()[: len(points.x)], covariance.diagonal(len(points.x))
        )
        return np.reshape([gain @ Y[keep], covariance.diagonal(), with_value], (3, 2, -1))


@pytest.fixture(
    params=[(k, name) for k in ("exact", "bound", "plain") for name in KERNELS], ids=str
)
def dense(request):
    return Dense(*request.param), request.param


def test_likelihood_and_its_gradient(dense):
    dense, key = dense
    solver = dense.solver()
    assert_allclose(solver.log_likelihood, dense.log_likelihood(), rtol=1e-6)
    expected = finite_differences(lambda v: Dense(*key, v).log_likelihood(), dense.values, 1e-5)
    assert_allclose(solver.curvature().gradient, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("bound", [False, True])
def test_sparse_curvature_is_the_same_in_chunks_and_in_single_precision(bound, monkeypatch):
    given = ARD(LENGTHS, 1), np.array([0.6, 0.2, 1.3]), 0.1, POINTS, Y, INDUCING, bound
    expected, single = SparseSolver(*given).curvature(), SparseSolver(*given, True)
    assert single._cached_features.dtype == np.float32
    halves = [slice(0, 25), slice(25, 40)]
    monkeypatch.setattr(SparseSolver, "_chunks", lambda _: iter(halves))
    for solver, tolerance in ((SparseSolver(*given), 1e-7), (single, 2e-3)):
        for found, exact in zip(solver.curvature(), expected, strict=True):
            assert_allclose(found, exact, rtol=tolerance, atol=tolerance)


def test_average_information(dense):
    dense, key = dense
    moved = finite_differences(lambda v: Dense(*key, v).S, dense.values) @ np.linalg.solve(
        dense.S, Y
    )
    expected = moved @ np.linalg.solve(dense.S, moved.T) / 2
    assert_allclose(dense.solver().curvature().information, expected, rtol=1e-4, atol=1e-4)


def test_predictions_and_slopes(dense):
    dense, _ = dense
    expected = dense.moments(NEW, np.arange(40))
    assert_allclose(dense.solver().predict(NEW, [1]), expected, atol=1e-3)
    assert_allclose(dense.solver().means(NEW, [1]).mean, expected[0], atol=1e-5)


def test_held_out_rows_equal_a_refit(dense):
    dense, _ = dense
    asked, hidden = np.array([[3, 4], [20, 21]]), np.array([[2, 3, 4], [20, 21, 30]])
    found = np.array(dense.solver().held_out([(asked, hidden)], [1]))
    for rows, gone in zip(asked, hidden, strict=True):
        expected = dense.moments(POINTS.take(rows), np.setdiff1d(range(40), gone))
        assert_allclose(found[:, :, rows], expected, atol=1e-3)


def test_sequential_rows_equal_a_refit(dense, monkeypatch):
    monkeypatch.setattr("hiergp.gp.solvers.sparse._SEQUENTIAL_ROWS", 7)
    dense, _ = dense
    known = np.maximum(np.arange(40) // 3 * 3 - 6, 0)
    found = dense.solver().sequential(known)
    for row in range(40):
        expected = dense.moments(POINTS.take([row]), np.arange(known[row]))
        assert_allclose([found.mean[0, row], found.variance[0, row]], expected[:2, 0, 0], atol=1e-5)


def test_an_unknown_trend_is_the_limit_of_a_wide_prior():
    dense = Dense("exact", "grouped")
    basis, there = POINTS.x[:, :1], NEW.x[None, :, :1]
    cross = dense.k(NEW, POINTS) + 1e5 * there[0] @ basis.T
    wide = dense.k(NEW, NEW) + 1e5 * there[0] @ there[0].T
    wide -= cross @ np.linalg.solve(dense.S + 1e5 * basis @ basis.T, cross.T)
    solver = dense.solver()
    total = solver.predict(NEW).variance + solver.trend_variance(basis, NEW, (), there)
    assert_allclose(total[0], wide.diagonal(), atol=1e-5)


def test_inducing_points_are_added_until_little_is_missed():
    kernel, theta = KERNELS["grouped"]
    chosen, _ = choose_inducing_points(kernel, np.array(theta), POINTS, 0.05, max_count=40)
    missed = [
        SparseSolver(kernel, np.array(theta), 0.1, POINTS, Y, POINTS.take(rows)).unexplained / 40
        for rows in (chosen[:-1], chosen)
    ]
    assert missed[1] < 0.05 < missed[0]
