"""Format 1 to 2 for GP-EDM, fisheries and what all lag models share."""

from collections.abc import Callable

from hiergp.io.saved.records import SavedRecord

RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "panel_index": {"clock": "time_step"},
    "gp_one_step": {"surface": "gp"},
    "gpedm_fit": {"layout": "panel_index", "rules": "one_steps"},
    "fishery_fit": {"layout": "panel_index", "rules": "one_steps"},
    "neighbour_fit": {"layout": "panel_index", "rules": "one_steps"},
    "mdr_fit": {"layout": "panel_index", "rules": "one_steps"},
}
RESHAPES: dict[str, Callable[[SavedRecord], SavedRecord]] = {}
