"""Small helpers that know nothing of the models."""
