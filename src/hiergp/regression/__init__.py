"""Plain Gaussian processes: regression, covariance matrices and prior draws."""

from hiergp.regression.model import GPRegression
from hiergp.regression.prior import covariance, plot_covariance, plot_prior_draws, prior_draws

__all__ = ["GPRegression", "covariance", "plot_covariance", "plot_prior_draws", "prior_draws"]
