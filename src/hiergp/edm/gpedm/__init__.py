"""GP-EDM: the next value as a Gaussian process of past states."""
