"""The trajectory model, as users call it."""

import warnings
from dataclasses import dataclass

from hiergp.data.table import Source
from hiergp.errors import FitWarning
from hiergp.inference.sampling import Sampling
from hiergp.parallel import one_blas_thread
from hiergp.trajectories.design import Design, read
from hiergp.trajectories.estimation import Estimator
from hiergp.trajectories.results import TrajectoryFit
from hiergp.trajectories.specification import TrajectorySettings


@dataclass(frozen=True, repr=False)
class TrajectoryGP(TrajectorySettings, tag="trajectory_gp"):
    """A measurement over time in a cohort. On a transformed and standardised scale,

        y = mean(t) + population(t) + arm(t) + covariates · effects + individual(t) + noise

    where the population's, each arm's and each individual's curve is a Gaussian process. Name the
    columns `y`, `time` and `group`; the transform, kernels and priors that you leave open are
    chosen from the data. Amplitudes are on the standardised scale, and lengths in units of time.
    """

    def fit(
        self,
        table: Source,
        *,
        method: str = "auto",
        chains: int = 4,
        draws: int | None = None,
        seed: int | None = None,
        target_accept: float | None = None,
    ) -> TrajectoryFit:
        """Learn the parameters from a frame or a file.

        `method` is 'auto' (independence Metropolis, then NUTS if that fails its checks), 'nuts',
        or 'map' for the posterior mode alone. `draws` counts for each chain.
        """
        sampling = Sampling(method, chains, draws, seed, target_accept)
        study = Design(self, read(self, table))
        study.require_fit()
        with one_blas_thread():
            form, candidates = study.selector.choose(study.cohort)
            posterior = Estimator(form, study.cohort, study.solving).posterior(sampling)
        fit = TrajectoryFit(self, study.table, form, sampling, posterior, candidates)
        vars(fit)["study"] = study  # spares reading the table again
        for caution in posterior.cautions() + (fit.inducing_cautions() if self.inducing else []):
            warnings.warn(caution, FitWarning, stacklevel=2)
        return fit
