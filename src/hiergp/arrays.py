"""Names for the array types, and work on long arrays in pieces."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from numpy.typing import NDArray

# The names document the element type; NumPy's stubs lose it in most arithmetic.
FloatArray: TypeAlias = NDArray[Any]
IntArray: TypeAlias = NDArray[Any]
BoolArray: TypeAlias = NDArray[Any]

_CELLS_PER_CHUNK = 1 << 19


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows` that keep a rows x `width` work array to a few megabytes; at least one."""
    size = max(64, _CELLS_PER_CHUNK // max(width, 1))
    for start in range(0, max(rows, 1), size):
        yield slice(start, min(start + size, rows))
