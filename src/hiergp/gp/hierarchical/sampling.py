"""Random curves and data sets, at a cost that is linear in the number of individuals."""

from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.inputs import in_batches, padded, runs
from hiergp.gp.pairs import Pairs


class Realisation(NamedTuple):
    """Values at the visits, without noise."""

    shared: FloatArray
    individual: FloatArray
    """The departures of each individual and of its groups."""


def draw_normal(covariance: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """(..., count, size) centred draws for a stack of covariances, which may be singular."""
    size = covariance.shape[-1]
    jitter = 1e-9 * np.abs(covariance).max(axis=(-1, -2), keepdims=True) + 1e-13
    try:
        root = np.linalg.cholesky(covariance + jitter * np.eye(size))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(covariance)
        root = vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
    return rng.standard_normal((*covariance.shape[:-2], count, size)) @ root.mT


def prior_curves(solver: BlockSolver, theta: FloatArray, rng: np.random.Generator) -> Realisation:
    coefficients = np.zeros((solver.arm_count, solver.width))
    for name, prior in _priors(solver, theta).items():
        coefficients += draw_normal(prior, solver.arm_count if name == "arm" else 1, rng)
    departures = _individual_curves(solver, theta, rng) + _level_curves(solver, theta, rng)
    return Realisation(_at_rows(solver, coefficients), departures)


def posterior_curves(
    solver: BlockSolver,
    theta: FloatArray,
    y: FloatArray,
    extra: FloatArray,
    rng: np.random.Generator,
) -> Realisation:
    """A prior draw plus the kriged residuals of `y` from that draw (Matheron's rule)."""
    prior = prior_curves(solver, theta, rng)
    variance = solver.structure.noise(theta, solver.visits.individual) ** 2 + extra
    noise = rng.normal(0, np.sqrt(variance))
    residual = y - prior.shared - prior.individual - noise
    alpha = solver.evaluate(theta, residual, extra if extra.any() else None).alpha
    projected_alpha = np.zeros((solver.arm_count, solver.width))
    for arm, rows in _arms(solver):
        projected_alpha[arm] = alpha[rows] @ solver.design[rows]
    coefficients = np.zeros_like(projected_alpha)
    for name, covariance in _priors(solver, theta).items():
        coefficients += (
            projected_alpha if name == "arm" else projected_alpha.sum(axis=0)
        ) @ covariance
    shared = prior.shared + _at_rows(solver, coefficients)
    return Realisation(shared, y - (noise + variance * alpha) - shared)


def _priors(solver: BlockSolver, theta: FloatArray) -> dict[str, FloatArray]:
    structure, points = solver.structure, solver.basis.points
    return {
        name: solver.prior(name, structure.level(theta, name, points[:, None], points))
        for name in structure.shared
    }


def _arms(solver: BlockSolver) -> list[tuple[int, slice]]:
    arm = solver.visits.arm
    return [(arm[start], slice(start, start + n)) for start, n in zip(*runs(arm), strict=True)]


def _at_rows(solver: BlockSolver, coefficients: FloatArray) -> FloatArray:
    return np.concatenate([solver.design[rows] @ coefficients[arm] for arm, rows in _arms(solver)])


def _level_curves(solver: BlockSolver, theta: FloatArray, rng: np.random.Generator) -> FloatArray:
    structure, visits = solver.structure, solver.visits
    curves = np.zeros(len(visits.time))
    for k, kernel in enumerate(structure.levels):
        sds = np.sqrt(kernel.variances(structure.part(theta, f"level {k}")))
        groups, group = np.unique(visits.group(k), return_inverse=True)
        coefficients = rng.normal(0, sds, (len(groups), len(sds)))
        curves += (kernel.features(visits.time) * coefficients[group]).sum(axis=1)
    return curves


def _individual_curves(
    solver: BlockSolver, theta: FloatArray, rng: np.random.Generator
) -> FloatArray:
    structure, visits = solver.structure, solver.visits
    starts, counts = runs(visits.individual)
    curves = np.empty(len(visits.time))
    for sets in in_batches(counts, np.square):
        rows, real = padded(starts[sets], counts[sets])
        times = visits.time[rows][:, None]
        first = starts[sets, None, None]
        parameters = structure.individual_parameters(
            theta, visits.individual[first], visits.arm[first]
        )
        covariance = structure.individual.value(parameters, Pairs.of_times(times.mT, times))
        curves[rows[real]] = draw_normal(covariance, 1, rng)[:, 0][real]
    return curves
