"""The S-map family."""
