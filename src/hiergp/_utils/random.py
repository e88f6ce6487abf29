"""Seeds for random jobs that may run in any order."""

import zlib

import numpy as np

from hiergp.errors import require_count


def job_rng(seed: int, *names: str) -> np.random.Generator:
    """A generator for one job, the same whichever other jobs run and in whatever order."""
    return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])


def resolve_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that the result can state."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    require_count("seed", seed, least=0)
    return int(seed)
