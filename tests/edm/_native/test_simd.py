"""Each SIMD intrinsic against NumPy. They rest on Numba's internals, so these guard an upgrade."""

import platform

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hiergp.edm._native.distances import TIE_UNIT, round_for_ties
from hiergp.edm._native.simd import (
    aligned_empty,
    any_true,
    as_bits,
    load,
    rounded,
    sqrt,
    squared,
    store,
    where,
)

WIDTH = 16
FLOATS = [np.float32, np.float64]


def operands(dtype):
    """Two vectors with a tie in the first element."""
    x, y = (100 * np.random.default_rng(0).normal(size=(2, WIDTH))).astype(dtype)
    y[0] = x[0]
    return x, y


@numba.njit
def apply_operators(x, y, out):
    a, b = load(x, 0, WIDTH), load(y, 0, WIDTH)
    results = (
        a + b, a - b, a * b, a - 3, 3 - a, min(a, b), max(a, b),
        where(a < b, a, 0), where(a <= b, a, 0), where(a > b, 0, a), where(a >= b, 0, a),
        where((a < b) & (a > 0), a, b), where((a < b) | (a > 0), a, b),
    )  # fmt: skip
    for row in range(len(results)):
        store(out, row * WIDTH, results[row])


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32, np.int64])
def test_operators_act_on_each_element(dtype):
    a, b = operands(dtype)
    expected = [
        a + b, a - b, a * b, a - 3, 3 - a, np.minimum(a, b), np.maximum(a, b),
        a * (a < b), a * (a <= b), a * (a <= b), a * (a < b),
        np.where((a < b) & (a > 0), a, b), np.where((a < b) | (a > 0), a, b),
    ]  # fmt: skip
    out = np.empty((len(expected), WIDTH), dtype)
    apply_operators(a, b, out)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_distance_is_rounded_as_numpy_rounds_it_even_under_fast_math(dtype):
    @numba.njit(fastmath=True)
    def distances(x, y, out):
        for i in range(0, len(x), WIDTH):
            store(out, i, sqrt(squared(load(x, i, WIDTH)) + squared(load(y, i, WIDTH))))

    x, y, out = np.random.default_rng(0).normal(size=(3, 50 * WIDTH)).astype(dtype)
    distances(x, y, out)
    may_fuse = platform.machine().lower() not in ("x86_64", "amd64")
    np.testing.assert_array_max_ulp(out, np.sqrt(x * x + y * y), maxulp=2 * may_fuse)


@pytest.mark.parametrize(("dtype", "integer"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_the_bits_of_floats_can_be_masked(dtype, integer):
    @numba.njit
    def tag(x, out):
        store(out, 0, as_bits(load(x, 0, WIDTH)) & ~7 | 5)

    x, out = operands(dtype)[0], np.empty(WIDTH, integer)
    tag(x, out)
    assert_array_equal(out, x.view(integer) & ~7 | 5)


def test_any_true_sees_every_element_and_nan_compares_false():
    @numba.njit
    def any_positive(x):
        return any_true(load(x, 0, WIDTH) > 0)

    assert all(any_positive(row) for row in np.eye(WIDTH))
    assert not any_positive(np.zeros(WIDTH))
    assert not any_positive(np.full(WIDTH, np.nan))


@numba.njit
def copy_vector(source, target):
    store(target, 1, load(source, 3, WIDTH))


def test_an_unaligned_store_changes_only_its_own_elements():
    target = np.zeros(WIDTH + 2)
    copy_vector(np.arange(30.0), target)
    assert_array_equal(target, [0, *range(3, 3 + WIDTH), 0])


@pytest.mark.parametrize(
    ("source", "target"),
    [(np.zeros(60)[::2], np.zeros(30)), (np.zeros(30), np.zeros(30, np.float32))],
)
def test_a_strided_array_or_another_dtype_does_not_compile(source, target):
    with pytest.raises(numba.TypingError):
        copy_vector(source, target)


@pytest.mark.parametrize("dtype", FLOATS)
def test_aligned_arrays_start_a_cache_line(dtype):
    arrays = [aligned_empty(size, dtype) for size in range(1, 20)]
    assert [(len(x), x.ctypes.data % 64) for x in arrays] == [(n, 0) for n in range(1, 20)]


def test_rounding_merges_near_ties_and_keeps_zero_and_infinity():
    @numba.njit
    def apply(x, unit, out):
        store(out, 0, rounded(load(x, 0, WIDTH), unit))

    x, out = np.abs(operands(np.float64)[0]), np.empty(WIDTH)
    x[:4] = 0, np.inf, 1 - 1e-15, 1 + 1e-15
    apply(x, TIE_UNIT, out)
    assert_array_equal(out[:4], [0, np.inf, 1, 1])
    assert_array_equal(out.view(np.int64), round_for_ties(x))
    apply(x, 1, out)
    assert_array_equal(out, x)
