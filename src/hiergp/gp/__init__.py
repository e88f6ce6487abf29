"""Gaussian processes on plain arrays: kernels, means, priors and solvers."""
