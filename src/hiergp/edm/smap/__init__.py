"""Simplex and S-maps: methods that work from the nearest past states."""
