"""A tree of records to one file and back, without pickle. docs/saved-fits.md has the format."""

from hiergp.io.saved.archive import FORMAT, read, write

__all__ = ["FORMAT", "read", "write"]
