import numpy as np
import pytest

from hiergp.gp.hierarchical import batched_likelihood
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance
from hiergp.gp.hierarchical.dense import DenseSolver
from hiergp.gp.hierarchical.inducing import choose_basis
from hiergp.gp.hierarchical.inputs import CurveInputs
from hiergp.kernels import RBF, Brownian, Constant


def cohort(arms, covariates, varying=(), by_arm=()):
    """Twelve individuals on the same visits, but for three who leave early."""
    rng = np.random.default_rng(0)
    counts = [6, 6, 1, 6, 6, 4, 6, 6, 6, 4, 6, 6]
    who, time = np.repeat(np.arange(12), counts), np.concatenate([np.arange(n) for n in counts])
    visits = CurveInputs(1.0 * time, who, who * arms // 12, rng.normal(size=(12, covariates))[who])
    arm, own = RBF() if arms > 1 else None, Constant() + Brownian(origin=0.0)
    structure = HierarchicalCovariance(RBF(), arm, own, varying, 0, (), by_arm, arms)
    thetas = rng.uniform(0.3, 1.5, (70, structure.slices["deviates"].start + 13 * len(varying)))
    basis = choose_basis(structure, thetas, np.arange(6.0), 0.0, 6)
    return BlockSolver(structure, visits, basis, arms), thetas, rng.normal(size=len(who))


@pytest.mark.parametrize("design", [(1, 0), (3, 2), (2, 0, ((1,),)), (2, 1, (), ((1,),))])
def test_batched_values_equal_dense(design):
    solver, thetas, y = cohort(*design)
    thetas[0, 0] = 1e4  # a lengthscale at which the kernel is singular
    dense = DenseSolver(solver.structure, solver.visits)
    assert batched_likelihood.suits(solver)
    expected = [dense.value(theta, y) for theta in thetas]
    assert batched_likelihood.log_likelihoods(solver, thetas, y) == pytest.approx(
        expected, abs=1e-8
    )


def test_an_absurd_amplitude_has_no_likelihood():
    solver, thetas, y = cohort(1, 0)
    thetas[0, 1] = 1e9
    assert list(np.isfinite(batched_likelihood.log_likelihoods(solver, thetas[:2], y))) == [
        False,
        True,
    ]


def test_holding_the_individuals_leaves_the_shared_kernels_free():
    solver, (first, second, *_), y = cohort(3, 2)
    own = solver.structure.slices["individual"]
    value = solver.with_individuals_fixed(first, y)(second)
    second[own] = first[own]
    assert value == pytest.approx(DenseSolver(solver.structure, solver.visits).value(second, y))


def test_each_theta_may_have_its_own_response_and_each_row_its_own_noise():
    shared, thetas, y = cohort(3, 2)
    separate = BlockSolver(shared.structure, shared.visits, shared.basis, 3, share=False)
    dense, rng = DenseSolver(shared.structure, shared.visits), np.random.default_rng(1)
    ys = rng.normal(size=(len(thetas), len(y)))
    for solver, extra in ((shared, None), (separate, rng.random(len(y)))):
        expected = [dense.value(theta, own, extra) for theta, own in zip(thetas, ys, strict=True)]
        found = batched_likelihood.log_likelihoods(solver, thetas, ys, extra)
        assert found == pytest.approx(expected, abs=1e-8)
