"""What the state-space model learns for one response: a map from true states to the next."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from hiergp.data.lags import Lag, States
from hiergp.edm.gpedm.latent.predictors import Predictors
from hiergp.edm.gpedm.state_space.posterior import ResponsePosterior
from hiergp.edm.gpedm.state_space.predictive import readings, true_values
from hiergp.edm.gpedm.state_space.scale import Scale
from hiergp.edm.gpedm.state_space.transitions import Inputs, System, function_moments
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.one_step import OneStepModel
from hiergp.predictive import Predictive


@dataclass(frozen=True, eq=False)
class LatentOneStep(OneStepModel, tag="latent_one_step"):
    """`lags` are those of `predictors` that the response depends on.

    Rows of a panel are predicted by `LatentDynamics`, which filters all responses together.
    """

    predictors: Predictors
    inputs: Inputs
    scales: tuple[Scale, ...]
    """Of every response."""
    posterior: ResponsePosterior

    spans_gaps: ClassVar[bool] = True

    @property
    def index(self) -> int:
        return self.predictors.targets.index(self.target)

    @cached_property
    def positions(self) -> list[int]:
        """Where `lags` are among the inputs."""
        return [self.predictors.lags.index(lag) for lag in self.lags]

    @cached_property
    def named_inputs(self) -> dict[str, int]:
        """The positions of `lags` and of the season's first waves, by name."""
        names = dict(zip((lag.name for lag in self.lags), self.positions, strict=True))
        return names | dict(
            zip(("season_sin", "season_cos"), self.predictors.first_waves, strict=False)
        )

    @property
    def phi(self) -> pd.Series:
        return pd.Series({name: self.posterior.phi[k] for name, k in self.named_inputs.items()})

    @property
    def is_local(self) -> bool:
        return self.posterior.scale.local

    @property
    def named_lags(self) -> dict[str, Lag]:
        return {lag.name: lag for lag in self.lags}

    def scale_of(self, column: str) -> Scale:
        targets = self.predictors.targets
        if column in targets:
            return self.scales[targets.index(column)]
        return self.predictors.driver_scales[column]

    def predict(
        self, states: States, *, noise: bool = True, holdout: Holdout | None = None
    ) -> Predictive:
        """The next value after true states. With `noise`, the next reading."""
        predictors, group = self.predictors, states.group.astype(np.intp)
        drivers = [self.positions.index(k) for k in predictors.driver_positions]
        x = predictors.drivers(States(states.values[:, drivers], group, states.step))
        for k, lag, values in zip(self.positions, self.lags, states.values.T, strict=True):
            x[:, k] = self.scale_of(lag.column).state_of(values, group)
        moments, noises = [], []
        for transition in self.posterior.transitions:
            system = System.of(self.inputs, [transition] * len(self.scales))
            moments.append(function_moments(system, self.index, group, x))
            noises.append(transition.noise.take(group, axis=0, mode="clip").sum(axis=1))
        mean, variance = np.stack(moments, axis=1)
        weights = np.bincount(self.posterior.components) / len(self.posterior.components)
        cv, effort = (
            None if survey is None else np.full(len(group), survey.typical)
            for survey in (predictors.cv, predictors.effort)
        )
        if noise:
            variance = variance + np.array(noises) + self.posterior.scale.known_variance(cv, group)
        true = true_values(self.posterior.scale, group, mean, variance, weights)
        return readings(true, self.posterior.scale, effort, sampled=noise)

    def refuses_new_groups(self) -> str | None:
        """On the log scale a new group has only a level to learn, and elsewhere a spread too."""
        if any(scale.local and scale.transform.power != 0 for scale in self.scales):
            return "A 'local' scaling needs its own rows. Refit with them, or use 'global'."
        return None
