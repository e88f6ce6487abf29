"""What a user can say about a trajectory model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from hiergp._utils.records import Record, as_call
from hiergp.data.table import Names, as_names
from hiergp.data.transforms import Transform, TransformName
from hiergp.errors import SettingError, require_between, require_choice, require_count
from hiergp.gp.kernels.base import Kernel
from hiergp.gp.means import Mean
from hiergp.gp.priors import Prior, PriorOrValue


@dataclass(frozen=True, repr=False)
class TrajectorySettings(Record):
    y: str
    time: Names
    group: Names
    arm: Names | None = None
    covariates: Names | None = None
    """Baseline values of each individual, as linear effects on the transformed scale."""
    transform: TransformName = "auto"
    population: Kernel | None = None
    individual: Kernel | None = None
    arm_kernel: Kernel | None = None
    """Of each arm's departure from the population."""
    noise: PriorOrValue = None
    mean: Mean | None = None
    vary: Names | None = None
    """Which of 'sigma', 'length' and 'noise' each individual has its own value of."""
    spread: PriorOrValue = None
    """The sd of the log of those values between individuals."""
    detection_limit: float | str | None = None
    """A number or a column. A reading at or below it is known only to be that low."""
    solver: str = "auto"
    inducing: int | Sequence[Any] | None = None
    """The most inducing times to use, or the times themselves."""

    def __post_init__(self) -> None:
        self._check_columns()
        if self.transform != "auto":
            Transform.named(self.transform)
        for name in ("population", "individual", "arm_kernel"):
            _require_kind(name, vars(self)[name], Kernel, "RBF() from hiergp.kernels")
        _require_kind("mean", self.mean, Mean, "Gompertz() or Custom(f, ...) from hiergp.means")
        for name in ("noise", "spread"):
            if not isinstance(vars(self)[name], Prior | None):
                require_between(name, vars(self)[name])
        for trait in as_names(self.vary):
            require_choice("vary", trait, ("sigma", "length", "noise"))
        if not isinstance(self.detection_limit, str | None):
            require_between("detection_limit", self.detection_limit, -math.inf)
        self._check_solver()

    __repr__ = as_call

    def _check_columns(self) -> None:
        if not isinstance(self.y, str):
            raise SettingError(f"y must name one column, not {self.y!r}.")
        if not as_names(self.group):
            raise SettingError("group must name the column that tells individuals apart.")
        labels = dict.fromkeys([*as_names(self.group), *as_names(self.arm)])
        named = [self.y, *as_names(self.time), *labels, *as_names(self.covariates)]
        if twice := [name for name in named if named.count(name) > 1]:
            raise SettingError(f"The column {twice[0]!r} is given two roles. Give it one.")
        if self.arm_kernel is not None and not self.arm:
            raise SettingError("arm_kernel needs arm, the column that names each individual's arm.")

    def _check_solver(self) -> None:
        require_choice("solver", self.solver, ("auto", "blocks", "dense"))
        if self.inducing is None:
            return
        if self.solver == "dense":
            raise SettingError("The dense solver has no inducing times. Leave out one setting.")
        if isinstance(self.inducing, Integral) or not np.iterable(self.inducing):
            require_count("inducing", self.inducing)
        else:
            require_count("The number of inducing times", len(times := tuple(self.inducing)))
            object.__setattr__(self, "inducing", times)


def _require_kind(name: str, value: object, kind: type, example: str) -> None:
    if not (value is None or isinstance(value, kind)):
        raise SettingError(f"{name} must be like {example}, not {value!r}.")
