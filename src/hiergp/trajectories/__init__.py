"""Measurements over time in a cohort: a shared curve, and each individual's departure from it."""
