import numpy as np
import pytest
from scipy import stats
from support import finite_differences

from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.censoring import EPSites, expectation_propagation
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance
from hiergp.gp.hierarchical.dense import DenseSolver
from hiergp.gp.hierarchical.inducing import choose_basis
from hiergp.gp.hierarchical.inputs import NO_INDIVIDUAL, CurveInputs
from hiergp.gp.hierarchical.kalman import KalmanSolver
from hiergp.gp.hierarchical.level_kernel import LevelKernel
from hiergp.gp.hierarchical.multilevel import MultilevelSolver
from hiergp.gp.hierarchical.sampling import posterior_curves
from hiergp.kernels import (
    RBF,
    Brownian,
    Constant,
    IntegratedOU,
    Linear,
    Matern12,
    Matern32,
    Matern52,
)

COUNTS = [1, 4, 4, 7, 60, 3]


class Case:
    """Six individuals, two of whom share visit times, and one too long for the compiled loops."""

    def __init__(self, arms=1, covariates=0, varying=(), share=True, groups=(), by_arm=()):
        rng = np.random.default_rng(0)
        who = np.repeat(np.arange(len(COUNTS)), COUNTS)
        times = [np.sort(rng.uniform(0, 10, count)) for count in COUNTS]
        times[2] = times[1]
        self.traits = rng.normal(size=(len(COUNTS) + 1, covariates))
        # A new individual is in a new group and an old one; a typical curve is in none.
        self.groups = np.array([[*codes, 9 * (k == 0), -1] for k, codes in enumerate(groups)]).T
        self.visits = CurveInputs(np.concatenate(times), who, who * arms // 6, self.traits[who])
        self.visits = self.with_groups(self.visits)
        own = Constant() + Brownian(origin=0.0) + IntegratedOU(origin=0.0) + Matern32()
        arm = Constant() + RBF() if arms > 1 else None
        levels = (LevelKernel.for_times("cage", self.visits.time),) * len(groups)
        self.structure = HierarchicalCovariance(
            RBF(), arm, own, varying, 0, levels, by_arm, arms, 0.2 * bool(by_arm)
        )
        size = self.structure.slices["deviates"].start + len(varying) * (len(COUNTS) + 1)
        self.theta = rng.uniform(0.3, 1.5, size)
        self.y = rng.normal(size=len(who))
        distinct = np.unique(self.visits.time)
        basis = choose_basis(self.structure, self.theta[None], distinct, 1e-6, 200)
        self.blocks = (MultilevelSolver if groups else BlockSolver)(
            self.structure, self.visits, basis, arms, share
        )
        self.dense = DenseSolver(self.structure, self.visits)

    def inputs(self, who, times):
        who = np.array(who)[:, None]
        arm = np.clip(who, 0, 5) * self.blocks.arm_count // 6
        times = np.tile(times, (len(who), 1))
        return self.with_groups(CurveInputs(times, who, arm, self.traits[who]))

    def with_groups(self, inputs):
        return inputs._replace(groups=self.groups[inputs.individual] if self.groups.size else None)

    def conditioned(self, solver, rows=slice(None)):
        y = np.array([self.y[rows]] * 2)
        return solver.condition(np.array([self.theta, 1.05 * self.theta]), y, 0 * y)


CASES = {
    "plain": {},
    "arms": {"arms": 3, "covariates": 2},
    "varying": {"varying": ((1, 3), (2, 6))},
    "spread by arm": {"arms": 3, "by_arm": ((1,), (3, 5)), "varying": ((1, 6),)},
    "shared times in two arms": {"arms": 3, "by_arm": ((1, 3),)},
    "one level": {"groups": [[0, 0, 1, 1, 3, 3]]},
    "crossed levels": {
        "arms": 3,
        "covariates": 1,
        "groups": [[0, 2, 0, 2, 0, 2], [0, 0, 1, 2, 2, 1]],
    },
}


@pytest.fixture(params=CASES)
def case(request):
    return Case(**CASES[request.param])


def test_the_dense_solver_is_the_normal_density_and_has_its_gradient(case):
    a, b = case.visits.take(np.s_[:, None]), case.visits.take(np.s_[None])
    noise = case.structure.noise(case.theta, case.visits.individual)
    covariance = case.structure.covariance(case.theta, a, b) + noise**2 * np.eye(len(case.y))
    found = case.dense.evaluate(case.theta, case.y)
    expected = finite_differences(lambda theta: case.dense.value(theta, case.y), case.theta)
    assert found.value == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(case.y))
    assert found.gradient == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_blocks_equal_dense(case):
    ours, plain = (solver.evaluate(case.theta, case.y) for solver in (case.blocks, case.dense))
    assert case.blocks.value(case.theta, case.y) == pytest.approx(plain.value, abs=1e-4)
    for field in ("value", "gradient", "alpha"):
        assert getattr(ours, field) == pytest.approx(getattr(plain, field), abs=1e-4)


@pytest.mark.parametrize("more", [None, Matern12(), Matern52() + Linear(origin=0.0)])
def test_the_filter_equals_the_blocks(more):
    case = Case(arms=3, covariates=1)
    own = more or case.structure.individual
    structure = HierarchicalCovariance(RBF(), RBF(), own, by_arm=((1,),), arm_count=3)
    visits = case.visits._replace(time=case.visits.time.round(1))  # with replicates
    theta = np.random.default_rng(0).uniform(0.3, 1.5, structure.slices["deviates"].start)
    solvers = [
        kind(structure, visits, case.blocks.basis, 3) for kind in (KalmanSolver, BlockSolver)
    ]
    assert KalmanSolver.suits(structure.individual, 0.0)
    assert not KalmanSolver.suits(Brownian(origin=1.0), 0.0)
    ours, plain = (solver.value(theta, case.y) for solver in solvers)
    assert ours == pytest.approx(plain, abs=1e-8)
    thetas, y = np.array([theta, 1.1 * theta]), np.array([case.y, case.y + 1])
    inputs = case.inputs([NO_INDIVIDUAL, 0, 2, 4, 6], np.linspace(-5, 20, 9))
    ours, plain = (solver.condition(thetas, y, 0 * y).project(inputs) for solver in solvers)
    assert ours.mean == pytest.approx(plain.mean, abs=1e-6)
    assert ours.against(ours) == pytest.approx(plain.against(plain), abs=1e-6)


def test_blocks_predict_as_dense_does_inside_and_outside_the_data(case):
    inputs = case.inputs([NO_INDIVIDUAL, 0, 2, 4, 6], np.linspace(-5, 20, 9))
    ours, plain = (case.conditioned(solver).project(inputs) for solver in (case.blocks, case.dense))
    assert ours.mean == pytest.approx(plain.mean, abs=1e-4)
    assert ours.covariance() == pytest.approx(plain.covariance(), abs=1e-4)
    assert ours.against(ours) == pytest.approx(plain.against(plain), abs=1e-4)
    shuffled = np.random.default_rng(0).permutation(45)
    mean, variance = case.conditioned(case.blocks).marginals(inputs.flat().take(shuffled))
    assert mean == pytest.approx(plain.mean.reshape(2, -1)[:, shuffled], abs=1e-4)
    assert variance == pytest.approx(plain.variance().reshape(2, -1)[:, shuffled], abs=1e-4)


def test_rows_given_later_count_as_if_they_had_been_there(case):
    late = np.isin(np.arange(len(case.y)), [0, 3, 4, 40])
    early = type(case.blocks)(
        case.structure, case.visits.take(~late), case.blocks.basis, case.blocks.arm_count
    )
    updated = case.conditioned(early, ~late).given(
        case.visits.take(late), np.array([case.y[late]] * 2)
    )
    inputs = case.inputs([NO_INDIVIDUAL, 0, 1, 3], np.linspace(0, 12, 5))
    ours, plain = updated.project(inputs), case.conditioned(case.dense).project(inputs)
    assert ours.mean == pytest.approx(plain.mean, abs=1e-4)
    assert ours.covariance() == pytest.approx(plain.covariance(), abs=1e-4)


@pytest.mark.parametrize("name", ["arms", "crossed levels"])
def test_random_curves_have_the_conditional_moments(name):
    case, rng = Case(**CASES[name]), np.random.default_rng(1)
    draws = [posterior_curves(case.blocks, case.theta, case.y, 0 * case.y, rng) for _ in range(400)]
    shared, own = np.array(draws).transpose(1, 0, 2)
    typical = case.visits.typical()
    for values, inputs in ((shared + own, case.visits), (shared, typical)):
        mean, variance = (part[0] for part in case.conditioned(case.dense).marginals(inputs))
        assert np.abs((values.mean(axis=0) - mean) / variance**0.5).max() < 0.2
        assert values.var(axis=0) == pytest.approx(variance, rel=0.3)


@pytest.mark.parametrize("rows", [[5], [0, 9, 10, 11, 30]])
@pytest.mark.parametrize("groups", [(), CASES["crossed levels"]["groups"]])
def test_censored_likelihood_and_gradient(rows, groups):
    case, rows = Case(arms=2, share=False, groups=groups), np.array(rows)
    sign = np.where(rows % 2, 1, -1)  # even rows lie above their limit

    def evaluate(theta, solver=case.blocks):
        start = EPSites.at_limits(rows, sign < 0)
        return expectation_propagation(
            lambda y, extra: solver.evaluate(theta, y, extra), case.y, start, 1e-8
        )[0]

    seen = ~np.isin(np.arange(len(case.y)), rows)
    rest = DenseSolver(case.structure, case.visits.take(seen))
    hidden = case.conditioned(rest, seen).project(case.visits.sets(rows[:, None]))
    noise = case.structure.noise(case.theta, rows) ** 2 * np.eye(len(rows))
    below = stats.multivariate_normal(
        sign * hidden.mean[0, :, 0],
        np.outer(sign, sign) * hidden.against(hidden)[0] + noise,
        seed=0,
    )
    exact = rest.value(case.theta, case.y[seen]) + below.logcdf(sign * case.y[rows])
    found = evaluate(case.theta)
    assert found.value == pytest.approx(exact, abs=0.02)
    assert found.value == pytest.approx(evaluate(case.theta, case.dense).value, abs=1e-4)
    expected = finite_differences(lambda theta: evaluate(theta).value, case.theta, 1e-5)
    assert found.gradient == pytest.approx(expected, abs=1e-3)
