"""GP-EDM for harvested stocks."""
