"""The fitted state-space model: a mixture of systems, and what it says of given observations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.edm.gpedm.state_space.drawn_transitions import draws_last, evaluate
from hiergp.edm.gpedm.state_space.filtering import Filtered, run_filter
from hiergp.edm.gpedm.state_space.noise import PredictiveNoise
from hiergp.edm.gpedm.state_space.scale import Scale
from hiergp.edm.gpedm.state_space.smoothing import Smoothed, smooth
from hiergp.edm.gpedm.state_space.transitions import (
    DRIVER,
    Inputs,
    JointObservations,
    System,
    Transition,
)

PROBABLY_NONLINEAR = 0.4
"""A weight of the GPs, whose prior weight is about a third."""
_NOISE_DRAWS = 40  # for each component, so hundreds in all: enough for a 95% interval


@dataclass(frozen=True, eq=False)
class ResponsePosterior(Record, tag="response_posterior"):
    """One response's posterior, as a mixture over candidates and splits between the two noises.

    The fields from `phi` on describe the candidate with the most weight.
    """

    scale: Scale
    transitions: tuple[Transition, ...]
    components: IntArray
    """Equally likely indices into `transitions`."""
    walk_weight: float
    nonlinear_weight: float
    """The weights of the random walk, and of the candidates with a GP. The rest is linear."""
    phi: FloatArray
    """For each input; 0 for one outside the GP."""
    sigma2: float
    rho: float
    raw: bool
    noise: PredictiveNoise
    log_evidence: float
    iterations: int
    converged: bool

    @cached_property
    def used(self) -> IntArray:
        """The inputs that some transition depends on, besides its persistence."""
        return np.flatnonzero(np.any([each.basis.highest for each in self.transitions], axis=0))

    def noise_sds(self, quantile: float) -> FloatArray:
        """That quantile of the typical group's process noise and estimated error, as sds."""
        return np.sqrt(np.quantile(self.noise_draws, quantile, axis=0))

    @cached_property
    def noise_draws(self) -> FloatArray:
        """The variances of the process noise and of the estimated error: (draws, 2)."""
        rng = np.random.default_rng(0)
        each = [
            self.transitions[i].typical_noise(antithetic(rng, _NOISE_DRAWS, (2,)))
            for i in self.components
        ]
        return np.concatenate(each)


class Draws(NamedTuple):
    """Joint draws of the parameters and states under one system."""

    system: System
    data: JointObservations
    theta: FloatArray
    """(responses, draws, groups, size)."""
    states: FloatArray
    """(draws, steps, responses)."""

    def inputs(self, rows: IntArray) -> FloatArray:
        """The inputs that lead to the steps `rows`: (draws, rows, inputs)."""
        source, lag = self.system.source, self.system.lag
        tracked = (source != DRIVER) & (lag <= self.data.age[rows, None])
        x = draws_last(self.states)[np.maximum(rows - lag[:, None], 0), source[:, None]]
        x[~tracked.T] = self.data.input_mean[rows].T[~tracked.T, None]
        return x.T

    def transition(
        self, s: int, rows: IntArray, x: FloatArray, shift: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Response s at the steps `rows` without noise, and its slopes in the inputs `x`.

        `shift` is added to the parameters, and has a row for each step.
        """
        theta, group = self.theta[s], self.data.group[rows]
        if shift is not None:
            theta, group = theta.take(group, axis=1, mode="clip") + shift, np.arange(len(rows))
        return evaluate(
            self.system, s, theta, self.data.age[rows], group, self.data.centre[rows], x
        )


@dataclass(frozen=True, eq=False)
class StateSpacePosterior:
    """The responses' posteriors together. A component takes one transition of each response."""

    inputs: Inputs
    responses: tuple[ResponsePosterior, ...]

    @cached_property
    def components(self) -> list[list[Transition]]:
        return [
            [response.transitions[i] for response, i in zip(self.responses, own, strict=True)]
            for own in self._combinations[0]
        ]

    @cached_property
    def weights(self) -> FloatArray:
        return self._combinations[1] / self._combinations[1].sum()

    @cached_property
    def systems(self) -> list[System]:
        return [System.of(self.inputs, transitions) for transitions in self.components]

    @property
    def scales(self) -> list[Scale]:
        return [response.scale for response in self.responses]

    def filter(self, data: JointObservations) -> Iterator[Filtered]:
        """Under each component in turn."""
        return (run_filter(system, data) for system in self.systems)

    def smooth(self, data: JointObservations) -> FloatArray:
        """The states' means and variances: (2, components, steps, responses)."""
        each = map(self._smoother(data), range(len(self.systems)))
        return np.stack([(smoothed.mean, smoothed.variance) for smoothed in each], axis=1)

    def noise(self, s: int, group: IntArray) -> FloatArray:
        """The variances of the process noise and the estimated error: (2, components, rows)."""
        each = [system.noise[s].take(group, axis=0, mode="clip") for system in self.systems]
        return np.array(each).transpose(2, 0, 1)

    def draws(
        self,
        data: JointObservations,
        count: int,
        rng: np.random.Generator,
        steps: IntArray | None = None,
    ) -> list[Draws]:
        """`count` draws in all, shared among the components by their weights.

        With `steps`, in increasing order, the draws hold the states of those steps alone.
        """
        steps = np.arange(len(data.age)) if steps is None else steps
        found, smoothed = [], self._smoother(data)
        for c, size in zip(
            *np.unique(stratified(self.weights, count), return_counts=True), strict=True
        ):
            system, theta = self.systems[c], self._parameter_draws(c, size, rng)
            # The second of an antithetic pair mirrors the first, in the states as in `theta`.
            pairs, mean = (size + 1) // 2, smoothed(c).mean[steps, :, None]
            normals = np.array(
                [rng.standard_normal(data.values.shape)[steps] for _ in range(pairs)]
            )
            first = draws_last(smoothed(c).draw(theta[:, :pairs], normals, steps))
            states = np.moveaxis(np.dstack([first, 2 * mean - first[..., : size - pairs]]), -1, 0)
            found.append(Draws(system, data, theta, states))
        return found

    def typical(self, data: JointObservations, count: int) -> Draws:
        """`count` copies of the posterior means, under each response's likeliest transition."""
        likeliest = [
            each.transitions[np.bincount(each.components).argmax()] for each in self.responses
        ]
        system = System.of(self.inputs, likeliest)
        states = np.repeat(smooth(system, data).mean[None], count, axis=0)
        return Draws(system, data, np.repeat(system.mean[:, None], count, axis=1), states)

    def _smoother(self, data: JointObservations) -> Callable[[int], Smoothed]:
        """By component. States, slopes and stability all ask this of the same observations."""
        key = tuple(hash(part.tobytes()) for part in data)
        if key not in self._latest_smoothed:
            self._latest_smoothed.clear()
        done = self._latest_smoothed.setdefault(key, {})

        def smoothed(c: int) -> Smoothed:
            if c not in done:
                done[c] = smooth(self.systems[c], data)
            return done[c]

        return smoothed

    @cached_property
    def _latest_smoothed(self) -> dict[tuple[int, ...], dict[int, Smoothed]]:
        return {}

    @cached_property
    def _combinations(self) -> tuple[IntArray, IntArray]:
        components = np.column_stack([response.components for response in self.responses])
        return np.unique(components, axis=0, return_counts=True)

    def _parameter_draws(self, c: int, count: int, rng: np.random.Generator) -> FloatArray:
        responses, groups, size = self.systems[c].mean.shape
        theta = np.zeros((responses, groups, size, count))
        for own, transition in zip(theta, self.components[c], strict=True):
            transition.draw_into(own, antithetic(rng, count, (size,)))
        return np.moveaxis(theta, -1, 1)


def stratified(weights: FloatArray, count: int) -> IntArray:
    """`count` indices, each about as often as its weight says."""
    return np.searchsorted(np.cumsum(weights)[:-1], (np.arange(count) + 0.5) / count)


def antithetic(rng: np.random.Generator, count: int, shape: tuple[int, ...]) -> FloatArray:
    """Standard normals in pairs of opposite sign."""
    half = rng.standard_normal(((count + 1) // 2, *shape))
    return np.concatenate([half, -half])[:count]
