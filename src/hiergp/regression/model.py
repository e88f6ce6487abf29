"""Regression of one response on one or more predictors."""

import warnings
from dataclasses import dataclass, field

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
from hiergp.regression.fitting import FitOptions, fit_gp
from hiergp.regression.objective import GPPrior, LogPosterior
from hiergp.regression.report import RegressionFit
from hiergp.regression.start import starting_points

FEWEST_ROWS = 4
# On the standardised response: wide enough that the data decide.
_AMPLITUDE = 2.0


@dataclass(frozen=True, repr=False)
class GPRegression(Record, tag="gp_regression"):
    """y = mean(x) + GP(x) + noise, on the transformed and standardised response.

    x: one predictor or several. Each has a lengthscale (ARD) in its own units, days for dates.
    mean: 'constant' or 'linear'. Its coefficients are integrated out, so their uncertainty counts.
    """

    y: str
    x: Names
    kernel: Kernel = field(default_factory=RBF)
    mean: str = "constant"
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
        method: str = "map",
        restarts: int = 0,
        solver: str = "auto",
        inducing: int | None = None,
        chains: int = 4,
        draws: int | None = None,
        seed: int | None = None,
    ) -> RegressionFit:
        """Find the posterior mode, or sample; the arguments are those of `GPEDM.fit`."""
        fit_options = FitOptions(method, restarts, solver, inducing, chains, draws, seed)
        rows = select(table, numbers=[self.y], time=as_names(self.x))
        axes = tuple(TimeAxis.of(rows, (column,)) for column in as_names(self.x))
        transform = Transform.named(self.transform)
        transform.require_domain(rows, self.y)
        values = np.column_stack([*(axis.values(rows) for axis in axes), rows.numbers(self.y)])
        used = np.flatnonzero(~np.isnan(values).any(axis=1))
        used = used[np.lexsort(values[used].T[::-1])]
        self._require_usable(rows, values[used])
        x, z = values[used, :-1], transform.forward(values[used, -1])
        centre, spread = float(z.mean()), float(z.std(ddof=1))
        points = Points(x, np.zeros(len(x), dtype=np.intp))
        density = LogPosterior(self._process(x), points, (z - centre) / spread)
        gp = fit_gp(density, starting_points(density), fit_options)
        if transform.power != 1:
            transform = transform.floored_for(values[used, -1])
        scaling = transform, centre, spread
        fit = RegressionFit(self, rows, used, axes, *scaling, gp, fit_options.changes())
        for caution in fit.cautions():
            warnings.warn(caution, FitWarning, stacklevel=2)
        return fit

    def _process(self, x: FloatArray) -> GPPrior:
        ranges = zip(x.min(axis=0), x.max(axis=0), strict=True)
        scales = Scales(dict(zip(as_names(self.x), ranges, strict=True)), _AMPLITUDE)
        slopes = (self.mean == "linear") * _AMPLITUDE**2 / x.var(axis=0)
        mean = DotProduct(x.mean(axis=0), slopes, level=_AMPLITUDE**2)
        kernel = KernelPlusMean((self.kernel.with_defaults(scales), mean))
        return GPPrior(kernel, or_default(self.noise, HalfNormal(1.0)))

    def _require_usable(self, rows: Table, values: FloatArray) -> None:
        names = [*as_names(self.x), self.y]
        if len(values) < FEWEST_ROWS:
            raise DataError(
                f"Only {len(values)} of {len(rows)} rows have all of {in_words(names)}; at least "
                f"{FEWEST_ROWS} are needed. Add rows, or leave out a column with many gaps."
            )
        for name, column in zip(names, values.T, strict=True):
            if np.ptp(column) == 0:
                raise DataError(
                    f"Column {name!r} is constant in all {len(column)} usable rows, so nothing can "
                    "be learnt from it. Leave it out of the model."
                )
