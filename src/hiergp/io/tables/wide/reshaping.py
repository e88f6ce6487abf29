"""The measurements of a wide sheet, one a row, with an account of what was read and left aside."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray
from hiergp.errors import DataError, in_words, plural
from hiergp.io.tables.cells import CellFormat, to_labels
from hiergp.io.tables.columns import ColumnRoles
from hiergp.io.tables.long import summary_error
from hiergp.io.tables.options import ReadOptions, matching, remedy, require_matches
from hiergp.io.tables.origin import SheetLayout, describe_lines, quoted
from hiergp.io.tables.sheet import Sheet
from hiergp.io.tables.summaries import find_summaries, is_summary_name
from hiergp.io.tables.wide.grid import CellGrid, Cells, split_into_blocks
from hiergp.io.tables.wide.labels import Labels, Variable, name_variables
from hiergp.io.tables.wide.layout import (
    Layout,
    chosen_columns,
    fill_forward,
    find_layout,
    is_time,
    measured_columns,
)

_UNLIKE_RATIO = 1.5  # a control starts about as the others do; humidity or food intake seldom does
_NOT_TIMES = "headings that are not times"
_TWO_NAMES = (
    "A wide table needs two new names, one for its cells (--y) and one for its headings (--group "
    "or --time)."
)


@dataclass
class _LeftOut:
    """The lines and the headings that were left aside, by reason."""

    lines: dict[str, list[int]] = field(default_factory=dict)
    headings: dict[str, list[str]] = field(default_factory=dict)

    def rows(self, layout: Layout, chosen: BoolArray, reason: str) -> None:
        self.lines.setdefault(reason, []).extend(layout.grid.lines[layout.rows[chosen]])
        layout.rows = layout.rows[~chosen]

    def columns(self, layout: Layout, chosen: BoolArray, reason: str) -> None:
        used = [c for c in layout.columns[chosen] if layout.grid.text[layout.start :, c].any()]
        self.headings.setdefault(reason, []).extend(quoted(layout.heading(c)) for c in used)
        layout.columns = layout.columns[~chosen]

    def entries(self) -> tuple[tuple[str, int, str], ...]:
        rows = [(r, len(x), describe_lines(np.array(x))) for r, x in self.lines.items() if x]
        columns = [
            (reason, len(x), f"{plural('column', len(x))} {in_words(x, most=12)}")
            for reason, x in self.headings.items()
            if x
        ]
        return (*rows, *columns)


def wide_to_long(
    sheet: Sheet, roles: ColumnRoles, cell_format: CellFormat, options: ReadOptions
) -> Sheet:
    """A whole sheet as a long table with a column for each name in `roles`, column by column."""
    grid = CellGrid.of(sheet, cell_format)
    if not len(grid):
        raise DataError("The sheet has no rows of data. It needs a header and rows below.")
    for option, patterns in (("pick", options.pick), ("drop", options.drop)):
        require_matches(option, patterns, grid.text.ravel())
    blocks = split_into_blocks(grid, [name for name in roles.names if name not in roles.numbers])
    value_name = _value_name(*blocks[0], roles)
    left_out, parts = _LeftOut(), []
    headings: list[str] = []
    for block, header in blocks:
        layout = find_layout(block, header, roles, value_name, options)
        titles = _take_titles(layout, several_blocks=len(blocks) > 1)
        _keep_measurements(layout, roles, value_name, options, left_out)
        labels = name_variables(layout, roles, value_name, titles)
        parts.append(_listed(layout, labels, value_name, len(headings)))
        headings += [layout.heading(column) for column in layout.columns]
    variables = labels.named
    cells, origins = (pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True))
    _qualify_repeated_ids(cells, variables, roles)
    keys = [name for name in variables if name not in roles.numbers]
    individual, aside = next(iter(roles.labels), None), bool(left_out.headings.get(_NOT_TIMES))
    _require_distinct(cells[keys], individual, origins, headings, aside)
    readings = sum(int(part["measured"].sum()) for _, part in parts)
    description = _description(variables, cells, readings, value_name)
    if labels.replicates:
        description += f" The columns under each time are replicates ({labels.replicates.source})."
    layout_record = SheetLayout(
        left_out.entries(),
        description,
        value_name,
        tuple(headings),
        origins["column"].to_numpy(),
        {name: x.line for name, x in variables.items() if x.line and len(blocks) == 1},
    )
    return Sheet(cells, origins["line"].to_numpy(), sheet.likely_decimal, layout_record)


def _value_name(grid: CellGrid, header: int, roles: ColumnRoles) -> str | None:
    """The name for the cells. A table of visits to predict needs none."""
    absent = [name for name in roles.names if not grid.find(header, name)]
    values = [name for name in absent if name in roles.numbers and name not in roles.optional]
    if len(values) > 1:
        listed = in_words([repr(name) for name in values])
        raise DataError(f"{_TWO_NAMES} Here it has no column {listed}.")
    if not absent and roles.numbers:
        raise DataError(f"{_TWO_NAMES} Here every name is a column already: leave out --wide.")
    optional = [name for name in absent if name in roles.numbers]
    return next(iter([*values, *optional, *roles.numbers]), None)


def _take_titles(layout: Layout, several_blocks: bool) -> Cells | None:
    """For each row, the title over its block, such as an arm's name, if there are titles."""
    text = layout.grid.text
    alone = ((text != "").sum(axis=1) == 1) & np.isnan(layout.grid.values).all(axis=1)
    if alone[layout.start - 1] and not layout.across:
        layout.rows = np.append(layout.start - 1, layout.rows)
    inside = len(layout.rows) > 0 and alone[layout.rows[0]] and alone[layout.rows].sum() > 1
    if not inside and not (several_blocks and alone[: layout.start].any()):
        return None
    if not inside:
        alone[layout.start :] = False
    layout.rows = layout.rows[~alone[layout.rows]]
    return fill_forward(np.where(alone, text.sum(axis=1), ""))


def _keep_measurements(
    layout: Layout,
    roles: ColumnRoles,
    value_name: str | None,
    options: ReadOptions,
    left_out: _LeftOut,
) -> None:
    """Narrow the layout's rows and columns to those that hold measurements."""
    grid = layout.grid
    left_out.columns(layout, ~chosen_columns(layout, options)[layout.columns], "columns not chosen")
    repeated = grid.find(layout.start - 1, value_name) if value_name else []
    if len(repeated) > 1 and not options.pick:  # as in length, width and volume for each mouse
        left_out.columns(layout, ~np.isin(layout.columns, repeated), f"columns not {value_name!r}")
    if not layout.across and roles.time and roles.time[0] in layout.named_columns:
        _fill_merged_times(layout, roles)
        after = _after_last_time(layout, layout.named_columns[roles.time[0]])
        left_out.rows(layout, after, "rows under the last time")
    if layout.across or not options.pick:
        reason = _NOT_TIMES if layout.across else "columns without measurements"
        left_out.columns(layout, ~measured_columns(layout), reason)
    if not layout.columns.size or not layout.rows.size:
        kind = "times, such as 7, Day 7 or 2024-01-31" if layout.across else "individuals"
        cells = in_words([quoted(cell) for cell in grid.text[layout.time_row] if cell], most=12)
        raise DataError(
            f"Line {grid.lines[layout.time_row]} has {cells}, and no measurements stand under "
            f"headings of {kind}. Check the names against the sheet, or leave out --wide."
        )
    labels = np.delete(grid.text, layout.columns, axis=1)
    if options.drop:
        dropped = [matching(labels[row], options.drop).any() for row in layout.rows]
        left_out.rows(layout, np.array(dropped), "dropped")
    block = np.ix_(layout.rows, layout.columns)
    if layout.across:
        no_numbers = np.isnan(grid.values[block]).all(axis=1)
        lone = (grid.text[layout.rows] != "").sum(axis=1) == 1
        unlabelled = (labels[layout.rows] == "").all(axis=1)
        if value_name and not no_numbers.all():
            last = np.arange(len(no_numbers)) > np.flatnonzero(~no_numbers)[-1]
            notes = last & ((grid.text[block] != "").sum(axis=1) == 1) & (block[1].size > 2)
            empty = no_numbers & (lone | unlabelled | notes)
            left_out.rows(layout, empty, "rows without measurements")
    _leave_out_summaries(layout, labels, options, left_out)
    if not layout.across and not options.pick:
        _require_one_quantity(layout, options)
    if not layout.columns.size or not layout.rows.size:
        line = grid.lines[layout.time_row]
        raise DataError(f"No measurements are left under line {line}. Check the sheet, and --drop.")


def _fill_merged_times(layout: Layout, roles: ColumnRoles) -> None:
    """A time that is written once, for a row of each arm or site, as on each of those rows."""
    if not any(name in layout.named_columns for name in roles.labels):
        return
    grid = layout.grid
    rows = layout.rows[[grid.has_numbers(row) for row in layout.rows]]
    for column in layout.named_columns[roles.time[0]]:
        starts = np.flatnonzero(grid.text[rows, column] != "")
        lengths = np.diff(starts, append=len(rows))
        if len(starts) > 1 and starts[0] == 0 and (lengths > 1).all():
            source = rows[np.repeat(starts, lengths)]
            for cells in (grid.cells, grid.text, grid.values):
                cells[rows, column] = cells[source, column]


def _after_last_time(layout: Layout, time_columns: list[int]) -> BoolArray:
    """Which rows are notes or results under the table. A time may be badly written."""
    for place, row in reversed(list(enumerate(layout.rows))):
        times = layout.grid.text[row, time_columns]
        numbered = layout.grid.has_numbers(row) and re.search(r"\d", "".join(times))
        if numbered or any(map(is_time, times)):
            return np.arange(len(layout.rows)) > place
    return np.zeros(len(layout.rows), dtype=bool)


def _leave_out_summaries(
    layout: Layout, row_labels: Cells, options: ReadOptions, left_out: _LeftOut
) -> None:
    values = layout.grid.values[np.ix_(layout.rows, layout.columns)]
    if layout.across:
        labels = row_labels[layout.rows]
    else:
        values, labels = values.T, layout.grid.text[layout.header : layout.start, layout.columns].T
    distinct = pd.unique(labels.ravel())
    real = distinct[matching(distinct, (*options.real, *options.pick))]
    named = distinct[[is_summary_name(label) for label in distinct]]
    exempt, is_named = (pd.DataFrame(labels).isin(x).any(axis=1).to_numpy() for x in (real, named))
    found = find_summaries(values) & ~exempt
    if found.any():
        found |= is_named & ~exempt
        found = _with_further_statistics(found, labels, exempt)
    elif (suspect := is_named & ~exempt).any():
        place = int(suspect.argmax())
        label = next(label for label in labels[place] if is_summary_name(label))
        if layout.across:
            raise summary_error(f"Line {layout.grid.lines[layout.rows[place]]} has", label)
        raise summary_error(f"Column {layout.grid.letters[layout.columns[place]]} is headed", label)
    if layout.across:
        left_out.rows(layout, found, "summaries of other rows")
    else:
        left_out.columns(layout, found, "summaries of other columns")


def _with_further_statistics(summaries: BoolArray, labels: Cells, exempt: BoolArray) -> BoolArray:
    """Also a series such as '%TGI' or 't-test' that follows summaries, where IDs are numbered."""
    numbered = pd.DataFrame(labels).map(lambda label: bool(re.search(r"\d", label))).to_numpy()
    distinct = [len(set(column)) for column in labels[~summaries].T]
    if not distinct:
        return summaries
    numbered, found = numbered[:, int(np.argmax(distinct))], summaries.copy()
    for place in range(1, len(found)):
        found[place] |= found[place - 1] and not numbered[place] and not exempt[place]
    return found if (~found).any() and numbered[~found].all() else summaries


def _require_one_quantity(layout: Layout, options: ReadOptions) -> None:
    """Refuse a column that differs from numbered individuals in both heading and first value."""
    headings = layout.grid.text[layout.start - 1, layout.columns]
    numbered = np.array([bool(re.search(r"\d", heading)) for heading in headings])
    worded = ~numbered & (headings != "")
    if not 0 < worded.sum() < numbered.sum():
        return
    values = pd.DataFrame(layout.grid.values[np.ix_(layout.rows, layout.columns)])
    first = values.bfill().iloc[0].abs()
    low, high = first[numbered].min() / _UNLIKE_RATIO, first[numbered].max() * _UNLIKE_RATIO
    unlike = ((first < low) | (first > high)).to_numpy()
    if (doubtful := worded & unlike & ~matching(headings, options.real)).any():
        label = quoted(headings[doubtful][0])
        raise DataError(
            f"Column {layout.grid.letters[layout.columns[doubtful][0]]}, headed {label}, is unlike "
            f"{quoted(headings[numbered][0])} and the other numbered columns, so it may hold "
            f"another quantity. Leave it out with {remedy('drop', label)}, or if it is one of "
            f"them, add --real {label}."
        )


def _listed(
    layout: Layout, labels: Labels, value_name: str | None, first_column: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The long table of one block, and where each of its rows came from."""
    block, shape = np.ix_(layout.rows, layout.columns), (len(layout.rows), len(layout.columns))
    variables, unnamed, replicates = labels
    blank = np.array("", dtype=object)

    def flat(cells: np.ndarray) -> np.ndarray:
        return np.broadcast_to(cells, shape).ravel(order="F")

    columns = {name: flat(variable.cells) for name, variable in variables.items()}
    if value_name is not None:
        columns[value_name] = flat(layout.grid.cells[block])
    origins = {
        "line": flat(layout.grid.lines[layout.rows, None]),
        "column": flat(first_column + np.arange(shape[1])),
        "measured": flat(~np.isnan(layout.grid.values[block])),
        "unnamed": flat(unnamed[0].cells if unnamed else blank),
        "replicate": flat(replicates.cells if replicates else blank),
    }
    # Where blocks of unequal length stand side by side, the shorter ends in empty cells.
    padding = np.zeros(shape[0] * shape[1], dtype=bool)
    for name, positions in layout.named_columns.items():
        if len(positions) > 1:
            padding |= (columns[name] == "") & (flat(layout.grid.text[block]) == "")
    return pd.DataFrame(columns, dtype=object)[~padding], pd.DataFrame(origins)[~padding]


def _qualify_repeated_ids(
    cells: pd.DataFrame, variables: dict[str, Variable], roles: ColumnRoles
) -> None:
    """Mouse 1 under 'Saline' and mouse 1 under 'Drug' become 'Saline 1' and 'Drug 1'."""
    individual, *others = [name for name in roles.labels if name in variables] or [""]
    for name in others:
        if not variables[name].source.startswith("column"):
            ids, groups = to_labels(cells[individual]), to_labels(cells[name])
            if groups.groupby(ids).nunique().max() > 1:
                cells[individual] = (groups + " " + ids).astype(object)


def _require_distinct(
    keys: pd.DataFrame,
    individual: str | None,
    origins: pd.DataFrame,
    headings: list[str],
    columns_aside: bool,
) -> None:
    """Refuse two cells with the same labels, unless they are replicates.

    Those are headed as such, or stand in one column. But a column that was left aside, or a break
    in the rows, may tell the latter apart.
    """
    keys = keys.apply(to_labels)
    # The rows under an individual's first may leave its arm blank.
    keys = keys.fillna(keys.groupby(individual).ffill()) if individual in keys else keys
    keys = keys.dropna()
    if not (repeated := keys.duplicated(keep=False)).any():
        return
    cells = origins.loc[keys.index[repeated]]
    cells["key"] = keys[repeated].groupby([*keys, cells["replicate"]]).ngroup()
    lines = np.unique(origins["line"])
    cells["run"] = np.searchsorted(lines[1:][np.diff(lines) > 1], cells["line"], side="right")
    apart = "line" if columns_aside else "run"
    differing = cells.groupby("key")[["column", "unnamed", apart]].nunique().max(axis=1) > 1
    if not differing.any():
        return
    first, second = cells[cells["key"] == differing.idxmax()].iloc[[0, -1]].itertuples()
    places = [f"line {x.line} under {quoted(headings[x.column])}" for x in (first, second)]
    labels = in_words([f"{name} {quoted(cell)}" for name, cell in keys.loc[first.Index].items()])
    if first.unnamed != second.unnamed and not is_time(first.unnamed):
        advice = (
            f"They belong to {quoted(first.unnamed)} and {quoted(second.unnamed)}: if these are "
            "arms or sites, give them a name, as with --arm arm or a second --group"
        )
    elif first.column == second.column:
        advice = "Name the column that tells them apart as a second --group"
    else:
        advice = (
            "Give their columns different headings. If they are replicates under one time, head "
            "them Rep 1, Rep 2 and so on, in the row under the times"
        )
    raise DataError(
        f"The cells in {in_words(places)} are both for {labels}. {advice}. Or read only a "
        "part, with --pick, --drop or --cells (in Python, see keep=, pick=, drop= and cells= of "
        "hg.read_table)."
    )


def _description(
    variables: dict[str, Variable], cells: pd.DataFrame, readings: int, value_name: str | None
) -> str:
    parts = []
    for name, variable in variables.items():
        labels = to_labels(cells[name]).dropna().unique()
        ends = labels if len(labels) <= 3 else [labels[0], "...", labels[-1]]
        parts.append(f"{name} from {variable.source} ({len(labels):,}: {', '.join(ends)})")
    return f"The wide sheet gave {readings:,} readings of {value_name}, with {in_words(parts)}."
