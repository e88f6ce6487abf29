"""The output of a command whose result is one table."""

import sys
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hiergp._utils.atomic import write_file
from hiergp.errors import SettingError
from hiergp.report.escaping import printable

if TYPE_CHECKING:
    import pandas as pd

OutFile = Annotated[
    Path | None, Option("--out", metavar="CSV", help="The file to write, instead of printing.")
]


def emit(table: "pd.DataFrame", out: Path | None, inputs: Collection[Path] = ()) -> None:
    """Write `table` as CSV to `out`, or to standard output."""
    from hiergp.report.csv import write_csv

    if out is None:
        write_csv(_printable_table(table) if sys.stdout.isatty() else table, sys.stdout.buffer)
        sys.stdout.flush()
        return
    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".hiergp", ".html"):
        raise SettingError(f"The result is CSV, so --out cannot end in {out.suffix}. Use .csv.")
    write_file(out, partial(write_csv, table), inputs)
    print(printable(f"Wrote {len(table):,} rows to {out}"))


def _printable_table(table: "pd.DataFrame") -> "pd.DataFrame":
    texts = {name: cells for name, cells in table.items() if cells.dtype.kind in "OU"}
    shown = {name: cells.map(printable, na_action="ignore") for name, cells in texts.items()}
    return table.assign(**shown).rename(columns=printable)
