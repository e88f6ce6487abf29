"""Regression of one response on one or more predictors."""

import warnings
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.records import Record, as_call
from hiergp.data.table import Names, Source, Table, as_names, select
from hiergp.data.time_axis import TimeAxis
from hiergp.data.transforms import Transform, TransformName
from hiergp.errors import (
    DataError,
    FitWarning,
    SettingError,
    in_words,
    require_between,
    require_choice,
)
from hiergp.gp.kernels.base import Kernel, Scales, or_default
from hiergp.gp.kernels.edm import DotProduct, KernelPlusMean
from hiergp.gp.kernels.stationary import RBF
from hiergp.gp.pairs import Points
from hiergp.gp.priors import HalfNormal, Prior, PriorOrValue
from hiergp.inference.sampling import Method
from hiergp.regression.fitting import FitOptions, SolverName, fit_gp
from hiergp.regression.objective import GPPrior, LogPosterior
from hiergp.regression.report import cautions
from hiergp.regression.results import RegressionFit
from hiergp.regression.start import starting_points

MIN_ROWS = 4  # one more than the simplest model has parameters
# On the standardised response: wide enough that the data decide.
_AMPLITUDE = 2.0


@dataclass(frozen=True, repr=False)
class GPRegression(Record, tag="gp_regression"):
    """Gaussian process regression of one response on one or more predictors.

    The model is y = mean(x) + f(x) + e on the transformed and standardised response, with
    f ~ GP(0, kernel) and e ~ Normal(0, noise²).

    Parameters
    ----------
    y : str
        The column of the response.
    x : str or list of str
        The columns of the predictors: numbers, or dates, which count in days.
    kernel : Kernel, default RBF()
        The covariance of f. RBF and Matérn kernels give each predictor its own lengthscale (ARD).
    mean : {"constant", "linear"}, default "constant"
        What f departs from. Its coefficients are integrated out, so their uncertainty counts.
    noise : Prior or float, optional
        The standard deviation of e, on the standardised response. By default ``HalfNormal(1)``.
    transform : "log", "log1p", "sqrt" or float, optional
        A transform of the response, or a power. Results are in the original units.

    Examples
    --------
    >>> import numpy as np
    >>> import hiergp as hg
    >>> x = np.linspace(0, 6, 40)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.05, 40)
    >>> fit = hg.GPRegression(y="y", x="x").fit({"x": x, "y": y})
    >>> fit.predict([1.5, 4.5])["mean"].round(1).tolist()
    [1.0, -1.0]
    """

    y: str
    x: Names
    kernel: Kernel = field(default_factory=RBF)
    mean: Literal["constant", "linear"] = "constant"
    noise: PriorOrValue = None
    transform: TransformName = None

    def __post_init__(self) -> None:
        require_choice("mean", self.mean, ("constant", "linear"))
        Transform.named(self.transform)
        if not isinstance(self.kernel, Kernel):
            raise SettingError(f"kernel must be a kernel, such as Matern52(), not {self.kernel!r}.")
        if self.noise is not None and not isinstance(self.noise, Prior):
            require_between("noise", self.noise)
        names = (*as_names(self.y), *as_names(self.x))
        if not isinstance(self.y, str) or not 1 < len(names) == len(set(names)):
            raise SettingError("y names one column, and x one or more others.")

    __repr__ = as_call

    def fit(
        self,
        table: Source,
        *,
        method: Method = "map",
        restarts: int = 0,
        solver: SolverName = "auto",
        inducing: int | None = None,
        chains: int = 4,
        draws: int | None = None,
        seed: int | None = None,
    ) -> RegressionFit:
        """Find the posterior mode of the parameters, or sample their posterior.

        Parameters
        ----------
        table : table
            A data frame, a mapping of columns or the path of a file. Rows that lack the response
            or a predictor are left out, and counted in the printout.
        method : {"map", "auto", "nuts"}, default "map"
            The mode; independence Metropolis, with NUTS if that fails its checks; or NUTS.
        restarts : int, default 0
            Further searches for the mode, from smoother and rougher starting values.
        solver : {"auto", "exact", "inducing"}, default "auto"
            The exact GP, or inducing points. "auto" is exact up to 3,000 rows.
        inducing : int, optional
            The most inducing points, by default 600. Giving it selects that solver.
        chains : int, default 4
            The number of Markov chains.
        draws : int, optional
            The draws of each chain, by default 1,000.
        seed : int, optional
            Makes the draws repeatable.

        Returns
        -------
        RegressionFit
            The fitted model.
        """
        fit_options = FitOptions.from_call(locals())
        rows = select(table, numbers=[self.y], time=as_names(self.x))
        axes = tuple(TimeAxis.of(rows, (column,)) for column in as_names(self.x))
        transform = Transform.named(self.transform)
        transform.require_domain(rows, self.y)
        values = np.column_stack([*(axis.values(rows) for axis in axes), rows.numbers(self.y)])
        used = np.flatnonzero(~np.isnan(values).any(axis=1))
        used = used[np.lexsort(values[used].T[::-1])]
        self._require_usable(rows, values[used])
        x, z = values[used, :-1], transform.forward(values[used, -1])
        centre, scale = float(z.mean()), float(z.std(ddof=1))
        points = Points(x, np.zeros(len(x), dtype=np.intp))
        density = LogPosterior(self._prior(x), points, (z - centre) / scale)
        gp = fit_gp(density, starting_points(density), fit_options)
        if transform.power != 1:
            transform = transform.floored_for(values[used, -1])
        scaling = transform, centre, scale
        fit = RegressionFit(
            self, rows, used, axes, *scaling, gp, fit_options.non_default_arguments()
        )
        for caution in cautions(fit):
            warnings.warn(caution, FitWarning, stacklevel=2)
        return fit

    def _prior(self, x: FloatArray) -> GPPrior:
        ranges = zip(x.min(axis=0), x.max(axis=0), strict=True)
        scales = Scales(dict(zip(as_names(self.x), ranges, strict=True)), _AMPLITUDE)
        variances = _AMPLITUDE**2 / x.var(axis=0) if self.mean == "linear" else np.zeros(x.shape[1])
        mean = DotProduct(x.mean(axis=0), variances, level=_AMPLITUDE**2)
        kernel = KernelPlusMean((self.kernel.with_defaults(scales), mean))
        return GPPrior(kernel, or_default(self.noise, HalfNormal(1.0)))

    def _require_usable(self, rows: Table, values: FloatArray) -> None:
        names = [*as_names(self.x), self.y]
        if len(values) < MIN_ROWS:
            raise DataError(
                f"Only {len(values)} of {len(rows)} rows have all of {in_words(names)}; at least "
                f"{MIN_ROWS} are needed. Add rows, or leave out a column with many gaps."
            )
        for name, column in zip(names, values.T, strict=True):
            if np.ptp(column) == 0:
                raise DataError(
                    f"Column {name!r} is constant in all {len(column)} usable rows, so nothing can "
                    "be learnt from it. Leave it out of the model."
                )
