"""The options that several commands take."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

SEED = 1  # fixed, so that a command repeats its results


def column(flag: str, meaning: str) -> Any:
    """An option that names a column: `arm: Annotated[str | None, column("--arm", "...")]`."""
    return Option(flag, metavar="COL", help=meaning, show_default=False)


Y = Annotated[str, column("--y", "The column of measurements.")]
Time = Annotated[
    list[str], column("--time", "The column of times or dates. Repeat it for year and month.")
]
Group = Annotated[
    list[str] | None,
    column("--group", "The individual or site. Repeatable."),
]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Equal seeds give equal results.")]
Level = Annotated[float, Option("--level", metavar="P", help="The probability of the intervals.")]

File = Annotated[
    Path,
    Argument(metavar="FILE", help="The table: CSV, TSV, Excel or Parquet.", show_default=False),
]
Sheet = Annotated[
    str | None,
    Option("--sheet", metavar="NAME", help="The sheet of a workbook, by name or from 1."),
]
Cells = Annotated[
    str | None,
    Option("--cells", metavar="RANGE", help="Read only this part of the sheet, such as B3:K20."),
]
Dates = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    Option("--dates", help="The order of day, month and year, where 01/02/03 leaves it open."),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    Option("--decimal", help="The decimal mark, where 1,234 leaves it open."),
]
Missing = Annotated[
    list[str] | None,
    Option("--missing", metavar="TEXT", help="A further spelling of a missing value. Repeatable."),
]
Real = Annotated[
    list[str] | None,
    Option(
        "--real",
        metavar="TEXT",
        help="A value such as 999 that is not a code, or a label such as Total that is to be "
        "read. Repeatable.",
    ),
]
Wide = Annotated[
    bool,
    Option(
        "--wide",
        help="The table has a column for each individual, or for each time. --y, and --group or "
        "--time, then give names to its cells and its headings.",
    ),
]
Headings = Annotated[
    Literal["times", "individuals"] | None,
    Option("--headings", help="With --wide, what the headings are, if the sheet leaves it open."),
]
Pick = Annotated[
    list[str] | None,
    Option(
        "--pick",
        metavar="HEADING",
        help="With --wide, read only these columns of measurements; * is any text. Repeatable.",
    ),
]
Drop = Annotated[
    list[str] | None,
    Option(
        "--drop",
        metavar="LABEL",
        help="Leave out the rows, or wide columns, with this label; * is any text. Repeatable.",
    ),
]
Encoding = Annotated[
    str | None,
    Option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252."),
]

Out = Annotated[
    Path, Option("--out", metavar="DIR", help="The folder for the results.", show_default=False)
]
Figures = Annotated[
    Literal["pdf", "svg", "png"] | None,
    Option("--figures", help="Also write each figure as a file."),
]
Cores = Annotated[
    int | None, Option("--cores", min=1, metavar="N", help="Use at most N cores, not all.")
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
]

# For the commands that fit a GP to points: dynamics and regress.
Method = Annotated[
    Literal["map", "auto", "nuts"],
    Option(help="map finds the posterior mode; auto and nuts sample."),
]
Solver = Annotated[
    Literal["auto", "exact", "inducing"], Option(help="auto is exact up to 3,000 rows.")
]
Inducing = Annotated[int | None, Option(metavar="N", help="Use at most N inducing points.")]
