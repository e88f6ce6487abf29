"""A GP fitted to points: the public `GPRegression`, and what GP-EDM stands on."""
