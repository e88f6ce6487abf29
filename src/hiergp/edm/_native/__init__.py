"""The compiled loops of the S-map family and of cross mapping."""
