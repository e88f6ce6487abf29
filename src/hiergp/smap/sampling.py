"""Seeds and subsets of rows."""

import zlib

import numpy as np

from hiergp.arrays import IntArray
from hiergp.errors import require_count

_GOLDEN = (5**0.5 - 1) / 2


def seeded(seed: int, *names: str) -> np.random.Generator:
    """A generator for one job, the same whichever other jobs run and in whatever order."""
    return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])


def settled_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that the result can state."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    require_count("seed", seed, least=0)
    return int(seed)


def spread_out(size: int, most: int) -> IntArray:
    """All of `size` positions, or `most` at uneven gaps, which no cycle can match."""
    if size <= most:
        return np.arange(size)
    edges = np.arange(most + 1) * size // most
    return edges[:-1] + (np.arange(most) ** 2 * _GOLDEN % 1 * np.diff(edges)).astype(np.intp)
