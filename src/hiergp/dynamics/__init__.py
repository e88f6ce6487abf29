"""GP-EDM."""
