"""A tree of records to one file and back, without pickle."""
