"""The one parallel map, and the user's say in where it runs."""

from hiergp.parallel.mapping import parallel_map
from hiergp.parallel.settings import core_count, using
from hiergp.parallel.threads import one_blas_thread

__all__ = ["core_count", "one_blas_thread", "parallel_map", "using"]
