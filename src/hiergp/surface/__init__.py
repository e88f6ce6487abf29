"""A Gaussian process fitted to points: what GP-EDM and plain regression both stand on."""
