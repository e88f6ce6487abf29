"""Levels that a curve may pass, and when it first does."""

from dataclasses import dataclass, replace

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.errors import SettingError, require_between
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.smoothing import CONFIRMING_VISITS


@dataclass(frozen=True)
class Threshold:
    """A level to pass: `above` or `below` a value, or a share above the lowest value so far."""

    above_nadir: float | None = None
    above: float | None = None
    below: float | None = None
    measurable: float = -np.inf
    """A rise from the nadir must also reach this: any rise from zero is a large share."""

    @classmethod
    def of(cls, above_nadir: float | None, above: float | None, below: float | None) -> "Threshold":
        named = {"above_nadir": above_nadir, "above": above, "below": below}
        given = {name: value for name, value in named.items() if value is not None}
        if len(given) > 1:
            raise SettingError("Give only one of above_nadir, above and below.")
        for name, value in given.items():
            require_between(name, value, 0 if name == "above_nadir" else -np.inf)
        return cls(**given) if given else cls(above_nadir=0.2)

    def for_curves(self, curves: PosteriorCurves) -> "Threshold":
        """With the least size that their readings can show."""
        if self.above_nadir is not None:
            remedy = "Ask for a crossing above a value."
            require_one_sign(curves.resolved, "A share above the nadir", remedy)
        return replace(self, measurable=curves.observations.least_measurable)

    def excess(self, paths: FloatArray) -> FloatArray:
        """Positive where a curve is past the level."""
        if self.above_nadir is not None:
            lowest = np.minimum.accumulate(paths, axis=-1)
            return paths - np.maximum((1 + self.above_nadir) * lowest, self.measurable)
        return paths - self.above if self.above is not None else self.below - paths

    def first_passage(
        self,
        paths: FloatArray,
        times: FloatArray,
        next_visit: IntArray | None = None,
        last: FloatArray | float = np.inf,
    ) -> FloatArray:
        """When each curve first passes, between grid times by interpolation; inf if never.

        A rise from the nadir must be confirmed: it must last until its place in `next_visit`, and
        not give way to a new low in the visits after, as far as each curve's `last` visit.
        """
        excess = self.excess(paths)
        past: BoolArray = excess > 0
        if self.above_nadir is not None and next_visit is not None:
            lapses = np.cumsum(~past, axis=-1, dtype=np.int16)
            followed = np.where(times <= np.reshape(last, (-1, 1)), paths, np.inf)
            lowest, later = np.minimum.accumulate(followed, axis=-1), next_visit
            for _ in range(CONFIRMING_VISITS - 1):
                later = next_visit[later]
            past &= (lapses[..., next_visit] == lapses) & (lowest[..., later] == lowest)
        after = past.argmax(axis=-1)
        before = np.maximum(after - 1, 0)
        low, high = entry_at(excess, before), entry_at(excess, after)
        share = np.divide(low, low - high, out=np.zeros_like(low), where=after > 0)
        time = entry_at(times, before) + share * (entry_at(times, after) - entry_at(times, before))
        return np.where(past.any(axis=-1), time, np.inf)


def require_one_sign(resolved: ResolvedModel, quantity: str, remedy: str) -> None:
    if not resolved.transform.floored:
        raise SettingError(f"{quantity} needs readings of one sign, such as sizes. {remedy}")


def entry_at(values: FloatArray, places: FloatArray) -> FloatArray:
    """One entry of the last axis for each curve and set."""
    values = np.broadcast_to(values, (*places.shape, values.shape[-1]))
    return np.take_along_axis(values, places[..., None], axis=-1)[..., 0]
