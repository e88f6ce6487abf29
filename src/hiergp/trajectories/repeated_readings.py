"""Readings that repeat the one before exactly, as rounded or copied measurements do."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.gp.hierarchical.inputs import runs
from hiergp.trajectories.observations import Observations

_PRIOR_STEPS = 4.0  # the weight of the cohort's rate in an individual's
_LEAST_RATE = 0.01  # rarer repeats change no forecast's median or interval


class RepeatHistory(NamedTuple):
    """By individual's code. The last place is for those with no readings, and for arms' curves."""

    steps: FloatArray
    repeats: FloatArray
    """How many of the steps from one visit to the next left the reading exactly as it was."""
    last_time: FloatArray
    last_value: FloatArray
    """NaN where there is none, or the last visit has several readings."""

    @classmethod
    def of(cls, observations: Observations) -> "RepeatHistory":
        visits, (step, repeat) = observations.visits, steps_and_repeats(observations)
        starts, counts = runs(visits.individual)
        last = starts + counts - 1
        columns = np.zeros((len(cls._fields), visits.individual.max() + 2))
        columns[-1] = np.nan
        columns[:, visits.individual[starts]] = (
            np.add.reduceat(1.0 * step, starts),
            np.add.reduceat(1.0 * repeat, starts),
            visits.time[last],
            np.where(step[last] | (counts == 1), observations.y[last], np.nan),
        )
        return cls(*columns)

    def take(self, individuals: IntArray) -> "RepeatHistory":
        places = np.minimum(individuals, len(self.steps) - 1)
        return RepeatHistory(*(column[places] for column in self))


@dataclass(frozen=True)
class Repeats(Record, tag="repeats"):
    """Each individual's chance of repeating a reading is beta, with mean `rate`."""

    rate: float
    gap: float
    """The usual time between visits."""

    @classmethod
    def estimate(cls, observations: Observations) -> "Repeats | None":
        """None where repeats are too rare to matter."""
        step, repeat = steps_and_repeats(observations)
        rate = float(repeat.sum() / max(step.sum(), 1))
        return cls(rate, observations.usual_gap) if rate >= _LEAST_RATE else None

    def probability(self, history: RepeatHistory, times: FloatArray) -> FloatArray:
        """That a later reading equals the last. It fades like a random walk's returns."""
        rate = (history.repeats + _PRIOR_STEPS * self.rate) / (history.steps + _PRIOR_STEPS)
        gaps = (times - history.last_time) / self.gap
        possible = (gaps > 0) & ~np.isnan(history.last_value)
        return possible * np.minimum(rate, 0.99) / np.sqrt(np.maximum(gaps, 1))

    def simulate(
        self, observations: Observations, values: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """`values`, one for each row, with some replaced by the one before."""
        shapes = _PRIOR_STEPS * self.rate, _PRIOR_STEPS * max(1 - self.rate, 0.01)
        rates = rng.beta(*shapes, observations.individual_count)[observations.visits.individual]
        gaps = np.diff(observations.visits.time, prepend=0) / self.gap
        chance = steps_and_repeats(observations)[0] * rates / np.sqrt(np.maximum(gaps, 1))
        fresh = rng.random(len(values)) >= chance
        return values[np.maximum.accumulate(np.arange(len(values)) * fresh)]


def steps_and_repeats(observations: Observations) -> tuple[BoolArray, BoolArray]:
    """The rows that open an individual's next visit, and those of them that repeat a reading.

    Censored readings are alike because of their limit, so they are no repeats.
    """
    visits, y = observations.visits, observations.y
    step = np.append(False, (np.diff(visits.individual) == 0) & (np.diff(visits.time) > 0))
    return step, step & (y == np.roll(y, 1)) & ~observations.censored
