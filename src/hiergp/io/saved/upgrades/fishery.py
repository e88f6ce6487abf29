"""Format 1 to 2 for fisheries."""

from collections.abc import Callable

from hiergp.io.saved.records import SavedRecord
from hiergp.io.saved.upgrades.edm import _with_exact_lags

RENAMED_FIELDS: dict[str, dict[str, str]] = {}
RESHAPES: dict[str, Callable[[SavedRecord], SavedRecord]] = {"fishery": _with_exact_lags}
