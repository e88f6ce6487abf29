"""The specification of a trajectory model."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, TypeAlias, get_args

import numpy as np

from hiergp._utils.blas import one_blas_thread
from hiergp._utils.records import Record, as_call
from hiergp.data.table import Names, Source, as_names
from hiergp.data.time_axis import Time
from hiergp.data.transforms import Transform, TransformName
from hiergp.errors import FitWarning, SettingError, require_between, require_choice, require_count
from hiergp.gp.kernels.base import Kernel
from hiergp.gp.means import Mean
from hiergp.gp.priors import Prior, PriorOrValue
from hiergp.inference.sampling import Method, Sampling
from hiergp.trajectories.design import Design, read
from hiergp.trajectories.estimation import Estimator
from hiergp.trajectories.results import TrajectoryFit
from hiergp.trajectories.selection import TrajectorySelector
from hiergp.trajectories.solver_options import SolverName

VaryingParameter: TypeAlias = Literal["volatility", "sigma", "length", "noise"]


@dataclass(frozen=True, repr=False)
class TrajectoryGP(Record, tag="trajectory_gp"):
    """A hierarchical Gaussian process for a measurement followed over time in a cohort.

    On a transformed and standardised scale,

        y = mean(t) + population(t) + arm(t) + covariates · effects + levels(t)
            + individual(t) + noise

    where each curve is a Gaussian process. The transform, kernels and priors that you leave open
    are chosen from the data. Unless you set `individual` or `noise`, each arm has its own spread
    between individuals. Amplitudes are on the standardised scale, and lengths in units of time.

    Parameters
    ----------
    y : str
        The column of readings.
    time : str or list of str
        The column of times, as numbers or dates, or the columns that make up a time.
    group : str or list of str
        The columns that tell individuals apart. Unless you set `individual`, the leading ones are
        levels, as in `within`: ``["patient", "lesion"]`` nests lesions in patients.
    arm : str or list of str, optional
        The columns that name each individual's arm. Each arm gets a curve.
    covariates : str or list of str, optional
        Columns of baseline numbers or labels, as linear effects on the transformed scale.
    transform : str, float or None, default "auto"
        None, "log", "log1p", a shifted log such as "log+5", "sqrt", "cbrt" or a power. "auto"
        chooses by how probable each made the latest visits, from the earlier ones.
    population : Kernel, optional
        The kernel of the curve that all share. By default a wide line, a transient and a drifting
        slope.
    individual : Kernel, optional
        The kernel of each individual's departure. By default chosen like the transform.
    arm_kernel : Kernel, optional
        The kernel of each arm's departure. By default a wide line plus an `RBF`.
    noise : Prior or float, optional
        The sd of the measurement error on the standardised scale. A number fixes it.
    mean : Mean, optional
        A parametric curve from `hiergp.means`, in the units of `y`. Each arm has its own
        parameters, unless you set `arm_kernel`.
    vary : "volatility", "sigma", "length", "noise" or list of these, optional
        The parameters that each individual has its own value of. "volatility" is one factor on
        both sigma and noise, and is added by default where individuals differ in it.
        ``[]`` rules that out.
    spread : Prior or float, optional
        The sd of the log of those values between individuals. By default ``HalfNormal(0.75)``.
    detection_limit : float or str, optional
        A number or a column. A reading at or below it is known only to be that low. By
        default a pile of readings at the lowest value is such a limit; ``-inf`` says there is none.
    solver : {"auto", "blocks", "dense"}, default "auto"
        "blocks" costs time in proportion to the individuals; "dense" factorises one matrix.
    inducing : int or list of times, optional
        The most inducing times to use, or the times themselves. By default as many as are needed.
    within : str or list of str, optional
        Columns that group individuals, such as the cage, the centre or the donor. Each group gets
        a curve. They may be nested in the arms or crossed with them. ``[]`` rules out all levels.
    upper_limit : float or str, optional
        Like `detection_limit`, from above. ``inf`` says there is none.
    keep_outliers : bool, default False
        Use even a reading that is probably a gross error. Otherwise it is set aside and named,
        unless you set `noise`.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.tumours(8, 6, arms={"control": 1, "treated": 0.6})
    >>> model = hg.TrajectoryGP(y="volume", time="time", group="patient", arm="arm")
    >>> fit = model.fit(table, method="map")
    >>> fit.population([0, 50])[["arm", "followed"]]
           arm  followed
    0  control         4
    1  control         4
    2  treated         4
    3  treated         4
    """

    y: str
    time: Names
    group: Names
    arm: Names | None = None
    covariates: Names | None = None
    transform: TransformName = "auto"
    population: Kernel | None = None
    individual: Kernel | None = None
    arm_kernel: Kernel | None = None
    noise: PriorOrValue = None
    mean: Mean | None = None
    vary: VaryingParameter | Sequence[VaryingParameter] | None = None
    spread: PriorOrValue = None
    detection_limit: float | str | None = None
    solver: SolverName = "auto"
    inducing: int | Sequence[Time] | np.ndarray | None = None
    within: Names | None = None
    upper_limit: float | str | None = None
    keep_outliers: bool = False

    def __post_init__(self) -> None:
        _check_columns(self)
        _check_terms(self)
        require_choice("solver", self.solver, get_args(SolverName))
        if self.inducing is None:
            return
        if self.solver == "dense":
            raise SettingError("The dense solver has no inducing times. Leave out one setting.")
        if isinstance(self.inducing, Integral) or not np.iterable(self.inducing):
            require_count("inducing", self.inducing)
        else:
            times = tuple(self.inducing)
            require_count("The number of inducing times", len(times))
            object.__setattr__(self, "inducing", times)

    __repr__ = as_call

    def fit(
        self,
        table: Source,
        *,
        method: Method = "auto",
        chains: int = 4,
        draws: int | None = None,
        seed: int | None = None,
        target_accept: float | None = None,
    ) -> TrajectoryFit:
        """Make the automatic choices, and learn the parameters.

        Parameters
        ----------
        table : DataFrame, dict or path
            One row for each reading, in any order. Rows with missing values are left out.
        method : {"auto", "nuts", "map"}, default "auto"
            "auto" runs independence Metropolis, then NUTS if that fails its checks. "map" finds
            the posterior mode alone.
        chains : int, default 4
            The number of Markov chains.
        draws : int, optional
            The number of draws in each chain, by default 1,000.
        seed : int, optional
            Makes the draws repeatable.
        target_accept : float, optional
            The acceptance rate that NUTS aims at. By default it rises until no draw diverges.

        Returns
        -------
        TrajectoryFit
            The fit. Printing it gives the findings.
        """
        sampling = Sampling(method, chains, draws, seed, target_accept)
        design = Design(self, read(self, table))
        design.require_fit()
        observations = design.observations
        with one_blas_thread():
            resolved, candidates = TrajectorySelector.for_design(design).choose(observations)
            posterior = Estimator(resolved, observations, design.solver_options).posterior(sampling)
        fit = TrajectoryFit(design, resolved, sampling, posterior, candidates)
        cautions = posterior.cautions()
        if self.inducing:
            cautions += fit._curves.inducing_cautions()
        for caution in cautions:
            warnings.warn(caution, FitWarning, stacklevel=2)
        return fit


def _check_columns(model: TrajectoryGP) -> None:
    if not isinstance(model.y, str):
        raise SettingError(f"y must name one column, not {model.y!r}.")
    if not as_names(model.group):
        raise SettingError("group must name the column that tells individuals apart.")
    labels = dict.fromkeys([*as_names(model.group), *as_names(model.arm), *as_names(model.within)])
    named = [model.y, *as_names(model.time), *labels, *as_names(model.covariates)]
    if twice := [name for name in named if named.count(name) > 1]:
        raise SettingError(f"The column {twice[0]!r} is given two roles. Give it one.")
    if model.arm_kernel is not None and not model.arm:
        raise SettingError("arm_kernel needs arm, the column that names each individual's arm.")


def _check_terms(model: TrajectoryGP) -> None:
    if model.transform != "auto":
        Transform.named(model.transform)
    for name in ("population", "individual", "arm_kernel"):
        _require_kind(name, getattr(model, name), Kernel, "RBF() from hiergp.kernels")
    _require_kind("mean", model.mean, Mean, "Gompertz() or Custom(f, ...) from hiergp.means")
    for name, value in (("noise", model.noise), ("spread", model.spread)):
        if not isinstance(value, Prior | None):
            require_between(name, value)
    for name in as_names(model.vary):
        require_choice("vary", name, get_args(VaryingParameter))
    for name, none in (("detection_limit", -math.inf), ("upper_limit", math.inf)):
        if not isinstance(limit := getattr(model, name), str | None) and limit != none:
            require_between(name, limit, -math.inf)
    _require_kind("keep_outliers", model.keep_outliers, bool, "True or False")


def _require_kind(name: str, value: object, kind: type, example: str) -> None:
    if not (value is None or isinstance(value, kind)):
        raise SettingError(f"{name} must be like {example}, not {value!r}.")
