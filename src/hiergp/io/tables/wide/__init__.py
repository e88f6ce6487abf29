"""Wide sheets, with a column for each individual or for each time, as long tables.

`grid` holds the cells, `layout` works out which are times, labels and measurements, `labels` gives
the user's names to the labels, and `reshaping` lists the measurements one a row.
"""

from hiergp.io.tables.wide.reshaping import wide_to_long

__all__ = ["wide_to_long"]
