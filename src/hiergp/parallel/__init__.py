"""The one parallel map, and the user's say in where it runs."""

from hiergp.parallel.mapping import parallel_map
from hiergp.parallel.settings import core_count, using

__all__ = ["core_count", "parallel_map", "using"]
