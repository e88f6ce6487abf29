"""A tree of records to one file and back, without pickle. docs/saved-fits.md has the format."""
