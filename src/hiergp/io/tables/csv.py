"""CSV and its relatives, read as text."""

import csv
import gzip
import io
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from hiergp._utils.arrays import IntArray
from hiergp.errors import DataError, SettingError
from hiergp.io.tables.columns import ColumnRoles, normalised
from hiergp.io.tables.sheet import HEADER_WITHIN, Sheet, find_header, trimmed_sheet

_SEPARATORS = "\t;,| "
_SAMPLE_CHARACTERS = 1 << 20
# A line, or a few if a quoted cell such as a wrapped heading runs over them.
_SHORT_RECORD = re.compile(r'(?:"(?:[^"\n]*\n){0,3}[^"\n]*"(?=[\n\t;,|])|[^"\n]++|")*+\n')
_DECIMAL = r"\s*-?(0[{0}]\d+|\d+[{0}](\d\d?|\d{{4,}}))\s*"  # and so not a mark of thousands


def read_delimited(path: Path, roles: ColumnRoles, encoding: str | None) -> Sheet:
    text = _decoded(path, encoding).replace("\r\n", "\n").replace("\r", "\n").rstrip("\n")
    sample = _SHORT_RECORD.findall(text[:_SAMPLE_CHARACTERS] + "\n")[:HEADER_WITHIN]
    separator = max(_SEPARATORS, key=lambda each: _separator_score(sample, each, roles))
    rows = _split_lines(sample, separator)
    above = "".join(sample[: find_header(rows, roles.names)[0]])
    text, start = text[len(above) :], above.count("\n")
    _, header = next(_records(text[:_SAMPLE_CHARACTERS], separator, start), (0, []))
    columns, lines = _read_rectangular(text, separator, len(header)) or _read_ragged(
        text, separator, start
    )
    cells = pd.DataFrame({i: column.to_pandas() for i, column in enumerate(columns)})
    sheet = trimmed_sheet(header, cells, lines + start)
    return sheet._replace(likely_decimal=_likely_decimal(sheet.cells, separator, roles))


def _decoded(path: Path, encoding: str | None) -> str:
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if path.suffix.lower() == ".gz" else content
        if encoding:
            return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise SettingError(f"{encoding!r} is not an encoding, as 'cp1251' is.") from None
    except (UnicodeError, EOFError, gzip.BadGzipFile) as error:
        raise DataError(f"{path} cannot be read: {error}.") from None
    possible = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    # Valid UTF-8 is no accident, however odd its symbols look to the library's ranking.
    best = min(possible, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if best is None:
        raise DataError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8, or name "
            "its --encoding."
        )
    return str(best).removeprefix("\ufeff")


def _split_lines(lines: list[str], separator: str) -> list[list[str]]:
    """Each line by itself, so that a stray quotation mark in a title harms nothing."""
    try:
        return [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines
        ]
    except csv.Error:
        return []


def _separator_score(
    sample: list[str], separator: str, roles: ColumnRoles
) -> tuple[int, bool, int]:
    rows = _split_lines(sample, separator)
    start, found = find_header(rows, roles.names)
    width = len(rows[start]) if rows else 0
    return found, width > 1 and separator != " ", sum(len(row) == width for row in rows)


def _records(text: str, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each record, and its first line in `text`."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"Line {skipped + line} has a quotation mark that is not closed at the end of its "
            "cell. Close it, or remove it."
        ) from None


def _read_rectangular(
    text: str, separator: str, width: int
) -> tuple[list[pa.Array], IntArray] | None:
    """The quick way, for a file with one full record on each line."""
    if separator == " " or f'{separator} "' in text or not width:
        return None
    names = [str(place) for place in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text.encode()),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n") + 1:
        return None
    return [column.combine_chunks() for column in table[1:].columns], np.arange(2, len(table) + 1)


def _read_ragged(text: str, separator: str, skipped: int) -> tuple[list[pa.Array], IntArray]:
    records = _records(text, separator, skipped)
    width = len(next(records, (0, []))[1])
    pieces: list[list[pa.Array]] = [[] for _ in range(width)]
    lines: list[int] = []
    while batch := list(islice(records, 500)):
        for line, record in batch:
            if len(record) > width and any(map(str.strip, record[width:])):
                raise DataError(
                    f"Line {skipped + line} has {len(record)} cells under {width} headings. Put "
                    f"quotation marks round any cell that holds {separator!r}, or add a heading."
                )
            lines.append(line)
        columns = zip_longest([""] * width, *(record for _, record in batch), fillvalue="")
        for piece, column in zip(pieces, columns, strict=False):
            piece.append(pa.array(column[1:], pa.large_string()))
    whole = [pa.chunked_array(piece, pa.large_string()).combine_chunks() for piece in pieces]
    return whole, np.array(lines, dtype=int)


def _likely_decimal(cells: pd.DataFrame, separator: str, roles: ColumnRoles) -> str:
    """The mark that the first rows show, or else the one that goes with the separator."""
    ids = set(map(normalised, roles.labels))
    sample = cells.iloc[:HEADER_WITHIN, [normalised(name) not in ids for name in cells.columns]]
    texts = sample.to_numpy().ravel()
    point, comma = (any(map(re.compile(_DECIMAL.format(m)).fullmatch, texts)) for m in ".,")
    return "comma" if (comma if point != comma else separator == ";") else "point"
