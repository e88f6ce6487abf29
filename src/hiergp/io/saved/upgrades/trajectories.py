"""Format 1 to 2 for trajectory fits."""

from collections.abc import Callable

import numpy as np

from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.dense import DenseSolver
from hiergp.gp.hierarchical.kalman import KalmanSolver
from hiergp.io.saved.records import SavedRecord


def _with_design(fit: SavedRecord) -> SavedRecord:
    """The specification and the table moved from the fit into its design."""
    fields = dict(fit.fields)
    design = {name: fields.pop(name) for name in ("model", "table")} | {"format_1": True}
    return SavedRecord(fit.tag, fields | {"design": SavedRecord("trajectory_design", design)})


def _with_repeats(resolved: SavedRecord) -> SavedRecord:
    """Repeated readings became a term of their own."""
    if (volatility := resolved.fields.get("volatility")) is None:
        return resolved
    repeats = {"rate": volatility.fields["repeat_rate"], "gap": volatility.fields["gap"]}
    return SavedRecord(resolved.tag, resolved.fields | {"repeats": SavedRecord("repeats", repeats)})


RENAMED_FIELDS: dict[str, dict[str, str]] = {
    "resolved_model": {"habits": "volatility"},
    "trajectory_fit": {"form": "resolved"},
}
RESHAPES: dict[str, Callable[[SavedRecord], SavedRecord]] = {
    "resolved_model": _with_repeats,
    "trajectory_fit": _with_design,
}


# Format 1 saved neither a fit's solver nor the number of draws behind its curves, but derived both
# from these estimates of cost. They are frozen: any change would change a saved fit's answers.


def format_1_prefers_dense(blocks: BlockSolver) -> bool:
    return _dense_cost(len(blocks.design)) < _block_cost(blocks)


def format_1_draw_count(solver: BlockSolver | DenseSolver) -> int:
    counts = np.bincount(solver.visits.individual)
    cost = _block_cost(solver) if isinstance(solver, BlockSolver) else _dense_cost(counts.sum())
    return int(np.clip(0.06 / max(cost, 1e-10 * (counts**3.0).sum()), 12, 128))


def _dense_cost(rows: int) -> float:
    return 6e-5 + 2e-8 * rows**2 + 1e-11 * rows**3


def _block_cost(solver: BlockSolver) -> float:
    rows, width = solver.design.shape
    if isinstance(solver, KalmanSolver):
        individuals = (3e-7 + 5e-9 * width) * rows
    else:
        sizes = np.concatenate([batch.triangles.sizes for batch in solver.batches]).astype(float)
        whitening = 2e-10 * width * (np.bincount(solver.visits.individual) ** 2.0).sum()
        individuals = (1e-8 * sizes**2 + 2e-11 * sizes**3).sum() + whitening
    per_entry = 3e-11 * rows + (1e-8 + 1e-10 * width) * solver.arm_count
    return 5e-5 + individuals + per_entry * width**2
