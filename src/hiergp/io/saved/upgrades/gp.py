"""Format 1 to 2 for kernels, means, priors, posteriors and regressions."""

from collections.abc import Callable

from hiergp.io.saved.records import SavedRecord

RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "gp_posterior": {
        "process": "prior",
        "doubt": "inflated_mode",
        "anchor_x": "inducing_x",
        "anchor_group": "inducing_group",
    },
    "regression_fit": {"surface": "gp", "spread": "scale"},
}
RESHAPES: dict[str, Callable[[SavedRecord], SavedRecord]] = {}
