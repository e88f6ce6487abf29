"""The state-space model of harvested stocks: what `Fishery` fits by default."""
