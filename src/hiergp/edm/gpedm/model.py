"""GP-EDM: the next value as a Gaussian process of past states."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

from hiergp.data.panel import Panel
from hiergp.data.table import Source, Table
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.features import DIFFERENCE
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.report import GPEDMFit
from hiergp.edm.gpedm.selection import GPEDMSelector
from hiergp.edm.gpedm.settings import GPSettings
from hiergp.errors import FitWarning
from hiergp.regression.fitting import FitOptions


@dataclass(frozen=True, kw_only=True, repr=False)
class GPEDM(GPSettings, tag="gpedm"):
    """y = f(lags) + noise, where f has the kernel sigma2 exp(-Σ phi_k gap_k²) R(group, group').

    y, time, group, x, E, tau, horizon: the columns and their lags. `x` lists columns that each
        give the E lags horizon, horizon + tau, ..., or is {column: [lags]}.
    scaling: 'global', 'local' (group by group) or None.
    transform: of the response. 'auto', None, 'log', 'log1p', 'growth' (log growth rate),
        'difference' or a power.
    x_transform: of the predictors, one for all or {column: transform}.
    season: the steps in a seasonal cycle, such as 12 for months.
    blend: the weight of a linear autoregression that the GP is averaged with. 'auto' tries one
        half where E is chosen and there is a season.
    linear_prior: 'global' or 'local'. The GP models departures from a line in the first predictor.
    rho: between groups. Fitted unless it is a number, 'pairwise', or a labelled matrix.
    group_covariates: columns with one number for each group; rho falls with the distance in them.
    variable_step: lags are the latest visits, and the intervals between them are predictors too.
    augment: True adds rows for rare intervals; a table with lag columns adds its own rows.
    fixed, priors: {parameter: value or prior}, where 'phi' stands for every phi.
    """

    selector: ClassVar[type[GPEDMSelector]] = GPEDMSelector
    result: ClassVar[type[GPEDMFit]] = GPEDMFit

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
    ) -> GPEDMFit:
        """Find the posterior mode or, with `method` 'auto' or 'nuts', sample the posterior.

        `restarts` searches from more starts. `solver` is 'exact' or 'inducing'; 'auto' is exact
        up to 3,000 rows. `inducing` is the most inducing points.
        """
        fit_options = FitOptions(method, restarts, solver, inducing, chains, draws, seed)
        fit = self.result.of(self, table, **fit_options.changes())
        for caution in fit.cautions():
            warnings.warn(caution, FitWarning, stacklevel=2)
        return fit

    def place(self, source: Source) -> tuple[Table, Panel]:
        table, panel = super().place(source)
        lags = self.lags(1)
        for lag, transform in zip(lags, self.x_transforms(lags), strict=True):
            transform.require_domain(table, lag.column)
        if self.transform not in ("auto", DIFFERENCE):
            name = "sqrt" if self.transform in self.growth_names else self.transform
            for target in self.targets:
                Transform.named(name).require_domain(table, target)
        return table, panel

    def fit_target(self, panel: Panel, target: str, start: Any = None, **options: Any) -> GPOneStep:
        return self.selector(self, panel, target, FitOptions(**options)).fit_target(start)
