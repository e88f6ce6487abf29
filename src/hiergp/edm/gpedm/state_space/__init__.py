"""A Gaussian-process state-space model on plain arrays: fitting, filtering and smoothing."""
