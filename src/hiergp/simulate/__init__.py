"""Example systems."""
