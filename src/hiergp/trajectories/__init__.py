"""Curves over time for a cohort."""
