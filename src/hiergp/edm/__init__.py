"""Empirical dynamic modelling. The modules here are what all lag models share."""
