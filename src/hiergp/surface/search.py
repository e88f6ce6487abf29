"""The search for the mode. Cheap stand-ins for the density do most of the walking."""

from dataclasses import replace

import numpy as np

from hiergp.arrays import FloatArray
from hiergp.gp.sparse import choose_anchors
from hiergp.inference.newton import Summit, climb
from hiergp.parallel import one_blas_thread
from hiergp.progress import track
from hiergp.surface.density import Density

TOLERANCE = 1e-4
_ROUGH = 0.02
_SMALL = 160
_CANDIDATES = 4000


def find_mode(
    density: Density, start: FloatArray, anchors: int | None, *, warm: bool = False
) -> tuple[Density, Summit]:
    """Climb from unconstrained `start`, exactly or with at most so many `anchors`.

    Returns the density that was climbed last, with the anchors that it was given.
    """
    rows = len(density.y)
    if not warm and rows > 2 * _SMALL:
        start = ascend(density.thinned(_SMALL), start, 5 * _ROUGH).point
    if anchors is not None:
        for size in (1500, 12_000):
            if 2 * size < rows:
                pilot = _with_anchors(density.thinned(size), start, 0.003, min(anchors, size // 6))
                start = ascend(pilot, start, _ROUGH).point
        density = _with_anchors(density, start, 0.0005, anchors)
        return density, ascend(density, start, 50 * TOLERANCE)
    if rows > 2 * _SMALL:
        start = _near_exact_mode(density, start)
    return density, ascend(density, start, TOLERANCE * (1 if rows <= 2 * _SMALL else 10))


def ascend(density: Density, start: FloatArray, tolerance: float) -> Summit:
    with track("Finding the mode") as advance, density.threads():
        bounds = density.lowest(), density.vanishing()
        return climb(density.evaluate, start, *bounds, tolerance, advance)


def _near_exact_mode(density: Density, start: FloatArray) -> FloatArray:
    """A smooth kernel has low rank, and then a few anchors find almost the exact mode."""
    rows = len(density.y)
    for most, tolerance in ((rows // 10, 5 * _ROUGH), (rows // 5, 10 * TOLERANCE)):
        sparse = replace(_with_anchors(density, start, 0.1 / rows, most), bound=False)
        start = ascend(sparse, start, tolerance).point
    return start


def _with_anchors(density: Density, u: FloatArray, share: float, most: int) -> Density:
    """Anchors that leave a variance of `share` times the noise unexplained."""
    process = density.process
    # A predictor that has dropped out can only come back if the anchors still span it.
    theta = process.parameters.constrain(np.where(density.vanishing(), np.logaddexp(u, -6), u))
    candidates = density.thinned(_CANDIDATES).points
    tolerance = share * theta[-1] ** process.noise_power
    with one_blas_thread():
        chosen = choose_anchors(process.kernel, theta[:-1], candidates, tolerance, most)
    return replace(density, anchors=candidates.take(np.asarray(chosen)))
