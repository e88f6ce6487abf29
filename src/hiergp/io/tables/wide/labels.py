"""The user's names given to the labels of a block: its columns, rows of headings and titles."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from hiergp.errors import DataError, in_words, plural
from hiergp.io.tables.columns import ColumnRoles, close_matches
from hiergp.io.tables.options import remedy
from hiergp.io.tables.origin import quoted
from hiergp.io.tables.wide.grid import Cells
from hiergp.io.tables.wide.layout import Layout, fill_forward

_REPLICATE = re.compile(
    r"(r|rep|replicate|reading|measurement|sample|well|m|mouse|animal|(\w+:)?y)[\s_#.-]*\d+",
    re.IGNORECASE,
)


class Variable(NamedTuple):
    cells: Cells
    """Of a shape that broadcasts to the measurements."""
    source: str
    """Where it stands in the sheet, in words."""
    line: int | None = None
    """Its line, if it is a row of headings."""
    caption: str = ""
    """The first cell of that line, by which the user could name it."""

    @property
    def distinct(self) -> int:
        return len(set(self.cells.ravel()))


class Labels(NamedTuple):
    """What tells the measurements of a block apart."""

    named: dict[str, Variable]
    unnamed: list[Variable]
    replicates: Variable | None
    """Subheadings such as 'Rep 1' and 'Rep 2' under each time."""


def name_variables(
    layout: Layout, roles: ColumnRoles, value_name: str | None, titles: Cells | None
) -> Labels:
    """Give each name its variable.

    Of the names that are not in the sheet, the first goes to the individuals, which are the
    labels that change most often, and the others to the labels above or beside those.
    """
    variables = {name: _column(layout, name, roles) for name in layout.named_columns}
    absent = [name for name in roles.names if name != value_name and name not in variables]
    if layout.times is not None:
        name = next(name for name in [*roles.time, *absent] if name in absent)
        times = np.array([[layout.times[column] for column in layout.columns]], dtype=object)
        line = int(layout.grid.lines[layout.time_row])
        variables[name] = Variable(times, f"line {line}", line)
    variables |= {
        n: _row(layout, row) for n, row in layout.named_rows.items() if n not in variables
    }
    absent = [name for name in absent if name not in variables]
    unnamed = _unnamed_labels(layout, titles)
    replicates = next((x for x in unnamed if _numbers_replicates(layout, x)), None)
    unnamed = [x for x in unnamed if x is not replicates]
    nameable = [name for name in absent if name not in (*roles.time, *roles.numbers)]
    individual = next((n for n in nameable if n not in roles.optional), None)
    if layout.across and individual not in roles.labels[:1]:
        individual = None
    if not layout.across and any(name in layout.named_rows for name in roles.labels[:1]):
        individual = None
    if individual is not None and (found := _individuals(layout, unnamed, replicates)):
        variables[individual] = found
    for name in nameable:
        if name not in variables and (found := _group_labels(layout, unnamed, variables, name)):
            variables[name] = found
    _require_all_named(layout, [n for n in absent if n not in (*variables, *roles.optional)])
    return Labels(variables, unnamed, replicates)


def _numbers_replicates(layout: Layout, labels: Variable) -> bool:
    under_the_times = (labels.line or 0) > layout.grid.lines[layout.time_row]
    numbered = all(_REPLICATE.fullmatch(str(cell)) for cell in labels.cells.flat)
    return layout.across and under_the_times and numbered


def _column(layout: Layout, name: str, roles: ColumnRoles) -> Variable:
    """Each measurement takes the nearest column of that name on its left."""
    positions = layout.named_columns[name]
    cells = layout.grid.cells[layout.rows[:, None], positions]
    numeric = not np.isnan(layout.grid.values[layout.rows[:, None], positions]).all()
    # Numbers beside the times may be a covariate that was seldom measured.
    if name in roles.labels and len(roles.labels) > 1 and (layout.across or not numeric):
        text = layout.grid.text[layout.rows[:, None], positions]
        cells = np.column_stack([_fill_merged(column) for column in text.T])
    if len(positions) > 1:
        cells = cells[:, (np.searchsorted(positions, layout.columns) - 1).clip(0)]
    letters = [layout.grid.letters[position] for position in positions]
    return Variable(cells, f"{plural('column', len(letters))} {in_words(letters)}")


def _fill_merged(text: Cells) -> Cells:
    """A label that is written once, at the top of its rows, as on each of them."""
    starts = np.flatnonzero(text != "")
    once = len(set(text[starts])) == len(starts)
    merged = text[0] and once and (np.diff(starts, append=len(text)) > 1).all()
    return fill_forward(text) if merged else text


def _row(layout: Layout, row: int) -> Variable:
    line = int(layout.grid.lines[row])
    caption = next(filter(None, layout.grid.text[row, layout.key_columns[:1]]), "")
    caption = "" if row == layout.header else caption
    return Variable(layout.spanning(row)[None, layout.columns], f"line {line}", line, caption)


def _unnamed_labels(layout: Layout, titles: Cells | None) -> list[Variable]:
    """Labels that tell measurements apart and have no name, the nearest first."""
    grid, found = layout.grid, []
    if layout.across:
        corner_is_time = any(row == layout.time_row for row in layout.named_rows.values())
        for column in range(layout.columns[0]):
            headings = grid.text[min(layout.header, layout.time_row) : layout.start, column]
            text = grid.text[layout.rows, column]
            unheaded = not headings.any() or (corner_is_time and headings.astype(bool).sum() == 1)
            if unheaded and text.any() and column not in layout.key_columns:
                found.append(
                    Variable(_fill_merged(text)[:, None], f"column {grid.letters[column]}")
                )
    taken = [*layout.named_rows.values(), *([layout.time_row] if layout.across else [])]
    rows = [_row(layout, row) for row in reversed(range(layout.start)) if row not in taken]
    varied = [row for row in rows if row.distinct > 1]
    if not varied and not layout.across and layout.header not in taken:
        varied = [_row(layout, layout.header)]
    if titles is not None:
        found.append(Variable(titles[layout.rows, None], "the titles over the blocks of rows"))
    return varied + found


def _individuals(
    layout: Layout, unnamed: list[Variable], replicates: Variable | None
) -> Variable | None:
    """Take the IDs from `unnamed`, or number the individuals if the sheet has only their arms."""
    count = len(layout.rows if layout.across else layout.columns)
    along = [x for x in unnamed if (x.line is None) == layout.across]
    if not along:
        return _numbered_rows(layout, replicates) if layout.across else None
    best = max(along, key=lambda x: (x.cells.ravel()[1:] != x.cells.ravel()[:-1]).sum())
    labels = pd.Series(best.cells.ravel())
    runs = labels.groupby((labels != labels.shift()).cumsum())
    if count > 2 and runs.size().min() > 1 and labels.all():
        numbered = labels + " " + (labels.groupby(labels).cumcount() + 1).astype(str)
        cells = numbered.to_numpy(dtype=object).reshape(best.cells.shape)
        return Variable(cells, f"{best.source}, numbered", best.line)
    unnamed[:] = [x for x in unnamed if x is not best]
    if not layout.across:
        _require_headings(layout, best)
    return best


def _numbered_rows(layout: Layout, replicates: Variable | None) -> Variable | None:
    """The lines as IDs, unless a column that the user has not named could hold them.

    Where a row has no ID but several replicates, each of those is an individual.
    """
    others = [c for c in range(layout.columns[0]) if c not in layout.key_columns]
    if layout.grid.text[layout.rows][:, others].any():
        return None
    lines = [[f"line {line}"] for line in layout.grid.lines[layout.rows]]
    ids = np.array(lines, dtype=object)
    if replicates is None:
        return Variable(ids, "the line numbers")
    return Variable(ids + " " + replicates.cells, f"the line numbers and {replicates.source}")


def _require_headings(layout: Layout, individuals: Variable) -> None:
    row = int(np.flatnonzero(layout.grid.lines == individuals.line)[0])
    headings = layout.grid.text[row : layout.start]
    if unheaded := [layout.grid.letters[c] for c in layout.columns if not headings[:, c].any()]:
        raise DataError(
            f"Column {unheaded[0]} has measurements, but no heading in line {individuals.line}. "
            f"Add one, or read only part of the sheet with {remedy('cells', 'RANGE')}."
        )


def _group_labels(
    layout: Layout, unnamed: list[Variable], variables: dict[str, Variable], name: str
) -> Variable | None:
    """Take the nearest of `unnamed` that has repeats, or else the words in IDs such as 'Drug 2'."""
    captioned = [x for x in unnamed if x.caption]
    if len(unnamed) > 1 and captioned:
        listed = in_words([f"{quoted(x.caption)} in line {x.line}" for x in captioned])
        raise DataError(
            f"Several rows of headings could be {name!r}. Call it by the first cell of its row "
            f"({listed}), or write {name!r} there."
        )
    if shared := [x for x in unnamed if x.distinct < x.cells.size or x.cells.size < 4]:
        found = shared[0]
        unnamed[:] = [x for x in unnamed if x is not found]
        if found.line is not None and not found.cells.all():
            letter = layout.grid.letters[layout.columns[int((found.cells == "").argmax())]]
            raise DataError(
                f"Line {found.line} gives no {name!r} for column {letter}. Write each one over the "
                "first of its columns."
            )
        return found
    if layout.across or not (ids := [x for x in variables.values() if x.line is not None]):
        return None
    stems = pd.Series(
        [re.sub(r"(:Y|[\s_#.(-]*)\d+\)?$", "", cell) for cell in ids[0].cells.ravel()]
    )
    if not stems.all() or stems.nunique() < 2 or stems.value_counts().min() < 2:
        return None
    cells = stems.to_numpy(dtype=object)[None]
    return Variable(cells, f"{ids[0].source}, without the numbers", ids[0].line)


def _require_all_named(layout: Layout, absent: list[str]) -> None:
    if not absent:
        return
    headings = [cell for cell in layout.grid.text[layout.header] if cell]
    guesses = [repr(guess) for name in absent for guess in close_matches(name, headings)]
    advice = f"Did you mean {in_words(guesses)}? " if guesses else ""
    names = in_words([repr(name) for name in absent], "or")
    raise DataError(
        f"The sheet has no column or row of headings for {names}. "
        f"{advice}Line {layout.grid.lines[layout.header]} has "
        f"{in_words([quoted(cell) for cell in headings], most=12)}. Use one of these, or add the "
        "name to the sheet."
    )
