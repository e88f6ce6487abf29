"""CSV and its relatives, read as text."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import CharsetMatch, from_bytes
from pyarrow import csv as arrow_csv

from hiergp._utils.arrays import IntArray
from hiergp._utils.memory import require_memory
from hiergp.errors import DataError, SettingError
from hiergp.io.tables.columns import ColumnRoles, normalised
from hiergp.io.tables.options import remedy
from hiergp.io.tables.sheet import HEADER_WITHIN, Sheet, find_header, with_header
from hiergp.io.tables.size_limits import require_unpackable, unpacked_limit

_SEPARATORS = "\t;,| "
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# Damaged UTF-8, other alphabets and binary data, as they look in Windows-1252.
_CONTINUATION = r"[\xa1-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ˜™š›œžŸ]"  # the later bytes of a character in UTF-8
_GARBLED = (
    rf"[ÂÃÄÅÎÏÐÑ]{_CONTINUATION}|[ÂÃ]\xa0|[à-ô]{_CONTINUATION}{{2}}|â[€ˆ]"
    r"|[À-ÿ]{3}|\b[à-ÿ]\d|\x00"
)
_SAMPLE_CHARACTERS = 1 << 20  # enough to hold the header, and quick to search
# A line, or a few if a quoted cell such as a wrapped heading runs over them.
_SHORT_RECORD = re.compile(r'(?:"(?:[^"\n]*\n){0,3}[^"\n]*"(?=[\n\t;,|])|[^"\n]++|")*+\n')
_DECIMAL = r"\s*-?(0[{0}]\d+|\d+[{0}](\d\d?|\d{{4,}}))\s*"  # and so not a mark of thousands


def read_delimited(path: Path, roles: ColumnRoles, encoding: str | None, whole: bool) -> Sheet:
    """The table in a file; with `whole`, every line of it and no header."""
    text = _decoded(path, encoding).replace("\r\n", "\n").replace("\r", "\n").rstrip("\n")
    sample = _SHORT_RECORD.findall(text[:_SAMPLE_CHARACTERS] + "\n")[:HEADER_WITHIN]
    separator = max(_SEPARATORS, key=lambda each: _separator_score(sample, each, roles))
    if whole:
        width = max(len(record) for _, record in _records(text or separator, separator, 0))
        require_memory(
            100 * width * text.count("\n"), f"Reading {path}", "Save it as a long table."
        )
        text, start = f"{separator.join('x' * width)}\n{text}", -1
    else:
        above = "".join(sample[: find_header(_split_lines(sample, separator), roles.names)[0]])
        text, start = text[len(above) :], above.count("\n")
    _, header = next(_records(text[:_SAMPLE_CHARACTERS], separator, start), (0, []))
    parsed = _read_rectangular(text, separator, len(header))
    columns, lines = parsed or _read_ragged(text, separator, start)
    cells = pd.DataFrame({i: column.to_pandas() for i, column in enumerate(columns)})
    sheet = Sheet(cells, lines + start)
    if not whole:
        sheet = with_header(header, sheet)
    return sheet._replace(likely_decimal=_likely_decimal(sheet.cells, separator, roles))


def _decoded(path: Path, encoding: str | None) -> str:
    try:
        content = _unpacked(path) if path.suffix.lower() == ".gz" else path.read_bytes()
        if encoding:
            return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise SettingError(f"{encoding!r} is not an encoding, as 'cp1251' is.") from None
    except (UnicodeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {error}. Save it again as CSV UTF-8.") from None
    # The library's measure of garbling errs both ways on tables, so `_GARBLED` replaces it.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=_preference, default=None)
    if match is None or (match.encoding == "cp1252" and re.search(_GARBLED, str(match))):
        raise DataError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252, or has damaged characters. "
            f"Save it as CSV UTF-8, or name its encoding, such as {remedy('encoding', 'cp1251')}."
        )
    return str(match).removeprefix("\ufeff")


def _preference(match: CharsetMatch) -> tuple[bool, bool]:
    """A table has line ends and no NUL, and valid UTF-8 is no accident."""
    text = str(match)
    table_like = "\0" not in text and ("\n" in text or "\r" in text)
    return not table_like, "utf_8" not in match.could_be_from_charset


def _unpacked(path: Path) -> bytes:
    with gzip.open(path) as file:
        content = file.read(unpacked_limit(path) + 1)
    require_unpackable(path, len(content), "Unpack it, and give the text file.")
    return content


def _split_lines(lines: list[str], separator: str) -> list[list[str]]:
    """Each line by itself, so that a stray quotation mark in a title harms nothing."""
    rows: list[list[str]] = []
    with suppress(csv.Error):  # a cell is too long, as `_records` will say
        for line in lines:
            rows.append(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    return rows


def _separator_score(
    sample: list[str], separator: str, roles: ColumnRoles
) -> tuple[int, bool, int]:
    rows = _split_lines(sample, separator)
    start, found = find_header(rows, roles.names)
    width = len(rows[start]) if rows else 0
    if separator == " " and rows and re.search(r"[,;|]", sample[start]):
        found = 0  # a word of a label such as "Day 7"
    return found, width > 1 and separator != " ", sum(len(row) == width for row in rows)


def _records(text: str, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each record, and its first line in `text`."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise DataError(
                f"Line {skipped + line} has a cell of over {csv.field_size_limit():,} characters, "
                "or a quotation mark that is not closed. Shorten the cell, or close it."
            ) from None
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
    longest = max(pc.max(pc.utf8_length(column)).as_py() or 0 for column in table.columns)
    if len(table) != text.count("\n") + 1 or longest > csv.field_size_limit():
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
