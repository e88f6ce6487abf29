"""The food chain's equations, compiled. Only a simulation that needs them loads Numba."""

from hiergp._utils.arrays import FloatArray
from hiergp._utils.jit import compiled

_SUBSTEPS = 10


@compiled
def _rates(x: float, y: float, z: float) -> tuple[float, float, float]:
    grazing, predation = 5 * x * y / (1 + 3 * x), 0.1 * y * z / (1 + 2 * y)
    return x * (1 - x) - grazing, grazing - 0.4 * y - predation, predation - 0.01 * z


@compiled
def advance(states: FloatArray, later: FloatArray) -> None:
    """Write each state one unit of time on, by fourth-order Runge-Kutta."""
    h = 1 / _SUBSTEPS
    for row in range(len(states)):
        x, y, z = states[row, 0], states[row, 1], states[row, 2]
        for _ in range(_SUBSTEPS):
            a = _rates(x, y, z)
            b = _rates(x + h / 2 * a[0], y + h / 2 * a[1], z + h / 2 * a[2])
            c = _rates(x + h / 2 * b[0], y + h / 2 * b[1], z + h / 2 * b[2])
            d = _rates(x + h * c[0], y + h * c[1], z + h * c[2])
            x += h / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
            y += h / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
            z += h / 6 * (a[2] + 2 * b[2] + 2 * c[2] + d[2])
        later[row, 0], later[row, 1], later[row, 2] = x, y, z
