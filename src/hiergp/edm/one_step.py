"""What a lag model learns for one response. Forecasts, validation and Jacobians stand on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.lags import Lag, States
from hiergp.edm.leave_one_out import Holdout
from hiergp.errors import SettingError
from hiergp.predictive import Predictive


@dataclass(frozen=True, eq=False)
class OneStepModel(Record, ABC):
    """A map from complete states, with one value for each of `lags`, to the response."""

    target: str
    lags: tuple[Lag, ...]

    in_sample: ClassVar[Holdout | None] = None
    """What `fitted()` and `jacobian()` hide, for models that would return a row's own value."""

    spans_gaps: ClassVar[bool] = False
    """Whether a row can be predicted although some of its lags are missing."""

    @abstractmethod
    def predict(
        self, states: States, *, noise: bool = True, holdout: Holdout | None = None
    ) -> Predictive:
        """The next value, in the user's units; of the underlying function unless `noise`.

        `cross_validate` passes `holdout` with the complete training rows, in the panel's order.
        """

    def slopes(self, states: States, *, holdout: Holdout | None = None) -> list[Predictive]:
        """d(expected next value) / d(lag), in the user's units, for each dynamic lag."""
        raise SettingError("This model has no slopes, so no Jacobian. Use GPEDM or an S-map.")

    def along_paths(self, states: States, path: IntArray, path_noise: FloatArray) -> Predictive:
        """`predict` for states on simulated paths. An error in the function stays with its path.

        `path_noise` is a standard normal number that each path keeps from step to step.
        """
        return self.predict(states)

    def first_step(self, states: States) -> Predictive:
        """`predict` for a step of a forecast at which all paths still share one state."""
        return self.predict(states)

    def point_prediction(self, states: States) -> FloatArray:
        """The next value without noise or uncertainty: the map's deterministic skeleton."""
        return self.predict(states, noise=False).quantiles([0.5])[0]

    def refuses_new_groups(self) -> str | None:
        """Why a group that was not in the training rows cannot be predicted, and what to do."""
        return None
