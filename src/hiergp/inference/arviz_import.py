"""ArviZ, imported without its side effects."""

import os
import tempfile
import warnings
from functools import cache
from types import ModuleType


@cache
def import_arviz() -> ModuleType:
    """ArviZ 0.23 warns once a day, and fails if it cannot note the day in the user cache."""
    import matplotlib

    matplotlib.get_cachedir()  # settles where its font cache stays
    usual = os.environ.get("XDG_CACHE_HOME")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        os.environ["XDG_CACHE_HOME"] = folder
        try:
            import arviz
        finally:
            del os.environ["XDG_CACHE_HOME"]
            if usual is not None:
                os.environ["XDG_CACHE_HOME"] = usual
    return arviz
