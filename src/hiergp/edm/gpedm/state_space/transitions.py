"""The fitted system of all responses, in the plain arrays that the filter and smoother take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.jit import compiled, inner_loop
from hiergp._utils.records import Record
from hiergp.edm.gpedm.state_space.basis import MAX_FACTORS, CosineBasis, expand, new_table, tabulate
from hiergp.edm.gpedm.state_space.likelihood import Series, latest_lag
from hiergp.edm.gpedm.state_space.parameters import (
    LEVEL,
    LOG_NOISE,
    SPLIT,
    WEIGHTS,
    noise_variances,
)

DRIVER = -1
"""The source of an input that is no response."""


@dataclass(frozen=True, eq=False)
class Inputs(Record, tag="state_inputs"):
    """Input k is the response `source[k]`, `lag[k]` steps before; or else given, as a driver is."""

    source: IntArray
    lag: IntArray
    """0 for a driver, whose values come ready lagged."""
    box: FloatArray
    autocorrelation: FloatArray
    initial_variance: FloatArray
    """For the first steps of a run: of each response with its latest lag, and of its start."""

    def own_lag(self, response: int) -> IntArray:
        return np.where(self.source == response, self.lag, 0)

    def series(
        self, data: "JointObservations", s: int, mean: FloatArray, variance: FloatArray
    ) -> Series:
        """Response s alone, whose other inputs have that mean and variance."""
        own = (
            data.values[:, s].copy(),
            data.variance_or_offset[:, s].copy(),
            float(data.count_scale[s]),
        )
        link, initial = float(self.autocorrelation[s]), float(self.initial_variance[s])
        inputs = self.lag, self.own_lag(s), mean, variance, self.box
        return Series(*own, data.age, data.group, link, initial, *inputs)


@dataclass(frozen=True, eq=False)
class Transition(Record, tag="transition"):
    """One response's dynamics and noise, as a normal posterior of its parameters.

    `mean` and `covariance` have an entry for each group, and the last serves any other group.
    """

    basis: CosineBasis
    persistence: float
    mean: FloatArray
    covariance: FloatArray
    prior_mean: FloatArray
    prior_variance: FloatArray
    """Of the shared part, and of the deviations if there are groups."""

    @cached_property
    def noise(self) -> FloatArray:
        """(groups, 2): the expected variances of the process noise and the observation error."""
        degrees = 1 / (2 * self.covariance[:, LOG_NOISE, LOG_NOISE] + 1e-300)  # of freedom
        log_noise = self.mean[:, LOG_NOISE] + np.log1p(1 / (1 + degrees)) / 2
        return np.array(list(map(noise_variances, log_noise, self.mean[:, SPLIT])))

    def typical_noise(self, normals: FloatArray) -> FloatArray:
        """Draws of the two variances that the groups share, from standard normals: (draws, 2)."""
        between = np.diag(self.prior_variance[1:, :LEVEL].sum(axis=0))
        covariance = self.covariance[-1, :LEVEL, :LEVEL] - between + 1e-12 * np.eye(LEVEL)
        drawn = self.mean[-1, :LEVEL] + normals @ np.linalg.cholesky(covariance).T
        return np.array([noise_variances(*pair) for pair in drawn])

    def draw_into(self, theta: FloatArray, normals: FloatArray) -> None:
        """Fill `theta`, (groups, size, draws), from standard normals, (draws, size).

        Both sizes may be larger than this transition's.
        """
        size = self.mean.shape[1]
        columns = np.vstack([normals.T[:size], np.ones(len(normals))])
        np.matmul(np.dstack([self._root, self.mean]), columns, out=theta[:, :size])

    @cached_property
    def _root(self) -> FloatArray:
        """The symmetric root of the correlations, so that like groups get like draws."""
        sd = np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))[:, :, None] + 1e-150
        values, vectors = np.linalg.eigh(self.covariance / sd / sd.mT)
        return sd * (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.mT


class JointObservations(NamedTuple):
    """All responses on runs of consecutive steps. The first fields are as in `Series`."""

    values: FloatArray
    variance_or_offset: FloatArray
    """(steps, responses)."""
    count_scale: FloatArray
    age: IntArray
    group: IntArray
    input_mean: FloatArray
    input_variance: FloatArray
    centre: FloatArray
    centre_variance: FloatArray
    """(steps, responses): what earlier steps say of a new group's level; 0 for known groups."""


class System(NamedTuple):
    """A `Transition` for each response, stacked along a first axis and padded with zeros."""

    source: IntArray
    lag: IntArray
    box: FloatArray
    autocorrelation: FloatArray
    initial_variance: FloatArray
    depth: int
    """How many steps the filter tracks."""
    reach: IntArray
    latest: IntArray
    persistence: FloatArray
    terms: IntArray
    factors: IntArray
    highest: IntArray
    raw: BoolArray
    mean: FloatArray
    covariance: FloatArray
    noise: FloatArray

    @classmethod
    def of(cls, inputs: Inputs, transitions: Sequence[Transition]) -> "System":
        count, terms = len(transitions), np.array([len(each.basis) for each in transitions])
        groups, size = max(len(each.mean) for each in transitions), WEIGHTS + terms.max()
        factors = np.zeros((count, terms.max(), MAX_FACTORS, 2), dtype=np.int64)
        mean, covariance = np.zeros((count, groups, size)), np.zeros((count, groups, size, size))
        for s, each in enumerate(transitions):
            own = WEIGHTS + terms[s]
            factors[s, : terms[s]] = each.basis.factors
            mean[s, :, :own], covariance[s, :, :own, :own] = each.mean, each.covariance
        highest = np.array([each.basis.highest for each in transitions])
        raw = np.array([each.basis.raw for each in transitions])
        latest = np.array([latest_lag(inputs.own_lag(s)) for s in range(count)])
        reach = np.maximum(np.where(highest > 0, inputs.lag, 0).max(axis=1), inputs.lag[latest])
        persistence = np.array([each.persistence for each in transitions], dtype=float)
        noise = np.array([np.broadcast_to(each.noise, (groups, 2)) for each in transitions])
        shared = (
            inputs.source,
            inputs.lag,
            inputs.box,
            inputs.autocorrelation,
            inputs.initial_variance,
        )
        bases = persistence, terms, factors, highest, raw
        return cls(*shared, int(reach.max()), reach, latest, *bases, mean, covariance, noise)


class Workspace(NamedTuple):
    """Arrays that `transition` fills in."""

    table: FloatArray
    shifted: FloatArray
    slope: FloatArray
    curvature: FloatArray
    design: FloatArray
    """The derivatives of the next state in the parameters."""


@compiled
def new_workspace(system: System) -> Workspace:
    inputs, size = len(system.source), system.mean.shape[2]
    return Workspace(
        new_table(inputs), np.zeros(inputs), np.zeros(inputs), np.zeros(inputs), np.zeros(size)
    )


@inner_loop
def transition(
    system: System,
    s: int,
    theta: FloatArray,
    age: int,
    centre: FloatArray,
    mean: FloatArray,
    variance: FloatArray,
    work: Workspace,
) -> float:
    """The expected next state of response `s`, for inputs with that mean and variance."""
    table, shifted, slope, curvature, design = work
    source, terms, latest = system.source, system.terms[s], system.latest[s]
    if age < system.reach[s]:
        slope[:] = curvature[:] = design[:] = 0.0
        slope[latest] = system.autocorrelation[s] if age >= system.lag[latest] else 0.0
        design[LEVEL] = 1 - slope[latest]
        return design[LEVEL] * (centre[s] + theta[LEVEL]) + slope[latest] * mean[latest]
    for k in range(len(source)):
        shifted[k] = mean[k]
        if source[k] != DRIVER:
            shifted[k] -= centre[source[k]] + (theta[LEVEL] if source[k] == s else 0.0)
    tabulate(system.box, system.highest[s], system.raw[s], shifted, variance, table)
    value = expand(
        system.factors[s, :terms], theta[WEIGHTS:], table, design[WEIGHTS:], slope, curvature
    )
    slope[latest] += system.persistence[s]
    design[LEVEL] = 1.0
    for k in range(len(source)):
        if source[k] == s:
            design[LEVEL] -= slope[k]
    return value + system.persistence[s] * shifted[latest] + centre[s] + theta[LEVEL]


@inner_loop
def unexplained_variance(
    system: System,
    data: JointObservations,
    t: int,
    s: int,
    variance: FloatArray,
    work: Workspace,
) -> float:
    """After `transition`: the variance that the slopes in earlier states do not account for.

    It comes from the process noise, given inputs, curvature, and the uncertain parameters.
    """
    g = min(data.group[t], system.mean.shape[1] - 1)
    total = data.centre_variance[t, s] * work.design[LEVEL] ** 2
    if data.age[t] < system.lag[system.latest[s]]:
        return total + system.initial_variance[s]
    if data.age[t] < system.reach[s]:
        return total + 1 - work.slope[system.latest[s]] ** 2
    total += system.noise[s, g, 0]
    source, lag, tracked_steps = system.source, system.lag, min(data.age[t], system.depth)
    slope, curvature = work.slope, work.curvature
    for k in range(len(variance)):
        total += (curvature[k] * variance[k]) ** 2 / 2
        if not is_tracked(source[k], lag[k], tracked_steps):
            total += slope[k] ** 2 * variance[k]
    return total + _parameter_variance(system, s, g, work.design)


@inner_loop
def _parameter_variance(system: System, s: int, g: int, design: FloatArray) -> float:
    total, covariance = 0.0, system.covariance[s, g]
    for i in range(LEVEL, WEIGHTS + system.terms[s]):
        row = 0.0
        for j in range(LEVEL, i):
            row += covariance[i, j] * design[j]
        total += (2 * row + covariance[i, i] * design[i]) * design[i]
    return total


@inner_loop
def is_tracked(source: int, lag: int, tracked_steps: int) -> bool:
    """Whether an input is a latent state of the same run, rather than given."""
    return source != DRIVER and lag <= tracked_steps


@compiled
def function_moments(system: System, s: int, group: IntArray, x: FloatArray) -> FloatArray:
    """The posterior mean and variance of the transition at exact inputs: (2, rows)."""
    work, none, centre = new_workspace(system), np.zeros(x.shape[1]), np.zeros(len(system.reach))
    moments = np.empty((2, len(x)))
    for row in range(len(x)):
        g = min(group[row], system.mean.shape[1] - 1)
        theta = system.mean[s, g]
        moments[0, row] = transition(system, s, theta, system.depth, centre, x[row], none, work)
        moments[1, row] = _parameter_variance(system, s, g, work.design)
    return moments
