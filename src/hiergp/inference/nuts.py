"""The No-U-Turn sampler of nutpie, in coordinates that nearly whiten the posterior."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.inference.arviz_import import import_arviz
from hiergp.inference.target import Target
from hiergp.parallel import parallel_map

_POLL_SECONDS = 0.1


class Trace(NamedTuple):
    draws: FloatArray
    diverging: FloatArray


@dataclass(frozen=True)
class Nuts:
    """It samples z, where u = centre + cov_factor z."""

    target: Target
    centre: FloatArray
    cov_factor: FloatArray
    draws: int
    warm_up: int
    target_accept: float

    def run(self, chains: int, rng: np.random.Generator) -> Trace:
        seeds = rng.integers(1, 2**31, chains).tolist()
        traces = parallel_map(self._chain, seeds, "Sampling with NUTS")
        return Trace(*map(np.stack, zip(*traces, strict=True)))

    def _chain(self, seed: int) -> Trace:
        failures: list[Exception] = []
        sampler = self._start(seed, partial(self._density, failures))
        (draws,), (statistics,) = _wait(sampler, failures).get_arrow_trace()
        z = np.array(draws.column("z").to_pylist()[-self.draws :])
        diverging = np.array(statistics.column("diverging").to_pylist()[-self.draws :])
        return Trace(self._unwhitened(z), diverging)

    def _start(self, seed: int, density: Any) -> Any:
        import_arviz()  # before nutpie does
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        size = len(self.centre)
        model = from_pyfunc(
            size,
            lambda: density,
            lambda *_: lambda z: {"z": z.copy()},
            [np.dtype(float)],
            [(size,)],
            ["z"],
            make_initial_point_fn=lambda start: np.random.default_rng(start).uniform(-1, 1, size),
        )
        settings: dict[str, Any] = {"draws": self.draws, "tune": self.warm_up, "seed": seed}
        settings |= {"target_accept": self.target_accept, "chains": 1, "cores": 1}
        # The blocking call would swallow Ctrl-C and return half a chain.
        return nutpie.sample(
            model, blocking=False, progress_bar=False, return_raw_trace=True, **settings
        )

    def _unwhitened(self, z: FloatArray) -> FloatArray:
        return self.centre + z @ self.cov_factor.T

    def _density(self, failures: list[Exception], z: FloatArray) -> tuple[float, FloatArray]:
        try:
            value, gradient = self.target.at(self._unwhitened(z))
        except Exception as error:  # nutpie would turn it into a panic
            failures.append(error)
            return -np.inf, np.zeros_like(z)
        return value, gradient @ self.cov_factor


def _wait(sampler: Any, failures: list[Exception]) -> Any:
    """The finished trace. Ctrl-C or an error in the density stops the sampler and leaves none."""
    trace = None
    try:
        while trace is None and not failures:
            with suppress(TimeoutError):
                trace = sampler.wait(timeout=_POLL_SECONDS)
    finally:
        if trace is None:
            with suppress(RuntimeError, ValueError):  # it has stopped by itself
                sampler.cancel()
        if failures:
            raise failures[0]
    return trace
