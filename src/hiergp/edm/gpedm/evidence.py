"""The evidence of a model with exact lags, as a density of the response in the user's units.

It is the GP's marginal likelihood at the mode, times the Jacobians of the transform and of the
scaling, times an Occam factor for each quantity that was estimated.
"""

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import TrainingSet
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.scaling import group_means

_LOG_PHI_SD = 3.0  # before the data, a relevance is unsure by orders of magnitude
_OTHER_LOG_OCCAM_FACTOR = -1.5  # for each of ve, sigma2 and rho


def log_evidence(step_model: GPOneStep, rows: TrainingSet) -> float:
    """Of the model's library. `rows` are those that it was scaled by, which may be more."""
    gp, library, transform = step_model.gp, step_model.library, step_model.response.transform
    phi, inflated = (theta[: len(step_model.phi)] for theta in (gp.mode, gp.inflated_mode))
    free = inflated > phi
    relative_sd = inflated[free] / phi[free] - 1
    occam = _log_occam_factor(_LOG_PHI_SD**2 / relative_sd**2)
    occam += _OTHER_LOG_OCCAM_FACTOR * len(
        {"ve", "sigma2", "rho"} & set(gp.prior.parameters.priors)
    )
    if step_model.is_local:
        occam += _log_occam_factor_of_groups(step_model, rows) * len(library) / len(rows)
    return step_model.log_likelihood + log_jacobian(transform, library.y) + occam


def log_jacobian(transform: Transform, values: FloatArray) -> float:
    """A zero stands for anything up to half the least positive value, and gets the mean slope."""
    zero = (values == 0) & (transform.power != 1)
    total = np.log(transform.forward_slope(values[~zero])).sum()
    if zero.any():
        ends = np.array([0, values[values > 0].min() / 2])
        total += zero.sum() * np.log(np.ptp(transform.forward(ends)) / ends[1])
    return float(total)


def _log_occam_factor(variance_ratios: FloatArray) -> float:
    """By Laplace's method, from each prior variance over the variance of the estimate."""
    return float(-np.log1p(variance_ratios).sum() / 2)


def _log_occam_factor_of_groups(step_model: GPOneStep, rows: TrainingSet) -> float:
    """For each group's own centre and sd, whose priors are as wide as the groups differ."""
    codes, group, sizes = np.unique(rows.group, return_inverse=True, return_counts=True)
    values = step_model.response.transform.forward(rows.y)
    centres = group_means(values[:, None], group)[:-1, 0]
    within = np.mean((values - centres[group]) ** 2) or values.var()
    log_sds = np.log(step_model.scaling.scale(codes)[:, -1])
    ratios = np.outer([centres.var() / within, 2 * log_sds.var()], sizes)
    # A typical estimate lies one sd from its prior's mean, which costs a half.
    return _log_occam_factor(ratios) - ratios.size / 2
