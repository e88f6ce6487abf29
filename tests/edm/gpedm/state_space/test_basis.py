import numpy as np
import pytest
from numpy.testing import assert_allclose

from hiergp._utils.arrays import normal_nodes
from hiergp.edm.gpedm.state_space.basis import (
    LINEAR,
    RAW,
    box_around,
    leading_cosines,
    new_table,
    spectral_decay,
    tabulate,
)

STATES = np.linspace(-2, 2, 30)
BOX = box_around(STATES, 0.7)[None]


def functions(mean, variance, raw):
    """(functions, derivatives), from the linear one to the fourth cosine."""
    table = new_table(1)
    tabulate(BOX, np.array([RAW + 4]), raw, np.array([mean]), np.array([variance]), table)
    return table[0, LINEAR : RAW + 5]


@pytest.mark.parametrize("raw", [False, True])
def test_expectations_and_their_derivatives_agree_with_quadrature(raw):
    nodes, weights = normal_nodes(40)
    averaged = sum(
        w * functions(0.6 + 0.2 * x, 0, raw) for x, w in zip(nodes, weights, strict=True)
    )
    table = functions(0.6, 0.04, raw)
    assert_allclose(table[:, :2], averaged[:, :2], atol=0.02 if raw else 1e-6)
    step = (functions(0.6 + 1e-6, 1e-4, raw) - functions(0.6 - 1e-6, 1e-4, raw)) / 2e-6
    assert_allclose(functions(0.6, 1e-4, raw)[:, 1:], step[:, :-1], atol=2e-3)


@pytest.mark.parametrize("raw", [False, True])
def test_every_function_is_constant_far_outside_the_data(raw):
    for side in (-30.0, 5.0):
        assert_allclose(functions(side, 0, raw)[:, 0], functions(2 * side, 0, raw)[:, 0], atol=1e-6)


def test_the_raw_function_undoes_the_logarithm():
    raw = np.exp(0.7 * STATES)
    found = [functions(state, 0, True)[RAW - LINEAR, 0] for state in STATES]
    assert_allclose(found, (raw - raw.mean()) / raw.std(), atol=1e-9)


def test_the_cosines_add_up_to_a_matern_kernel():
    phi, width, gap = np.array([0.05]), np.array([20.0]), np.array([0.0, 1.0, 3.0])
    density = np.exp(-spectral_decay(phi, width)[0][0]) * np.append(1, np.full(14, 2))
    waves = np.cos(np.outer(10 + gap, np.arange(15)) * np.pi / 20)
    kernel = waves @ (density * waves[0])
    distance = np.sqrt(5 * 2 * phi) * gap
    assert_allclose(
        kernel / kernel[0], (1 + distance + distance**2 / 3) / np.exp(distance), atol=0.01
    )


def test_relevant_inputs_get_the_cosines():
    waves = leading_cosines(np.array([1.0, 0.01, 0.01, 0.01]), np.full(4, 6.0), 20)
    assert len(np.unique(waves, axis=0)) == 20
    assert waves[:, 0].max() > 2 * waves[:, 1:].max() > 0
