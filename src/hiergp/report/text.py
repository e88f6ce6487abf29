"""An overview for a terminal."""

import shutil
import textwrap
from collections.abc import Iterable

import pandas as pd

from hiergp.report.content import Overview
from hiergp.report.escaping import printable
from hiergp.report.tables import format_table

_MAX_ROWS = 30  # about one screen


def as_text(overview: Overview) -> str:
    unused = [
        f"{count:,}: {reason} ({rows})"
        for reason, count, rows in overview.left_out.itertuples(index=False)
    ]
    sections = [
        [printable(overview.title)],
        _bullets(overview.findings),
        [] if overview.details is None else table_lines(overview.details),
        _with_heading("Cautions", _bullets(overview.cautions, "! ")),
        table_lines(overview.summary),
        _with_heading(
            "Settings", _bullets((f"{k}: {v}" for k, v in overview.choices.items()), "  ")
        ),
        _with_heading("Rows left out", _bullets(unused, "  ")),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def table_lines(table: pd.DataFrame) -> list[str]:
    if table.empty:
        return []
    header, rows, numeric, omitted = format_table(table, _MAX_ROWS)
    cells = [[printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            cell.rjust(width) if is_number else cell.ljust(width)
            for cell, width, is_number in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    ]
    return [*lines, f"... and {omitted:,} more rows"] if omitted else lines


def _with_heading(title: str, lines: list[str]) -> list[str]:
    return [title, *lines] if lines else []


def _bullets(sentences: Iterable[str], mark: str = "- ") -> list[str]:
    wrapper = textwrap.TextWrapper(
        max(40, min(100, shutil.get_terminal_size((100, 24)).columns)),
        initial_indent=mark,
        subsequent_indent="  " if mark.strip() else "    ",
        break_on_hyphens=False,
    )
    return [wrapper.fill(printable(sentence)) for sentence in sentences]
