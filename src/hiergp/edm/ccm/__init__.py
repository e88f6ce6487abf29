"""Convergent cross mapping, with its tests."""
