"""The posterior of a GP on points, given its parameters: exact, or on inducing points."""
