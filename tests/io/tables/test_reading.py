import datetime
import gzip
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
import workbooks
from hypothesis import example, given
from hypothesis import strategies as st

import hiergp as hg
from hiergp.data.table import left_out, select
from hiergp.io.tables import size_limits
from hiergp.io.tables.reading import TableFile
from hiergp.report.csv import write_csv

CLEAN = "mouse,day,volume\nZoë,-1,1200.5\nZoë,7,80.25\nµ2,0,3.5\n"
EXPECTED = {"mouse": ["Zoë", "Zoë", "µ2"], "day": [-1, 7, 0], "volume": [1200.5, 80.25, 3.5]}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [["mouse", "day", "volume"], *map(list, zip(*EXPECTED.values(), strict=True))]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(merge=None, **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def chosen(path, **options):
    return select(TableFile(path, **options), labels=["mouse"], time=["day"], numbers=["volume"])


VARIANTS = {
    "clean": CLEAN,
    "footnotes": CLEAN + "\nSource: survey 2020\n\n* estimated,,\n",
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "units": CLEAN.replace("volume\n", "volume\n-,days,mm3\n"),
    "backticks": f"```csv\n{CLEAN}```\n",
    "a note with no gap": CLEAN + "Source: the 2020 survey\n",
    "header again": CLEAN.replace("\nµ", "\nmouse,day,volume\nµ"),
    "times with a word": CLEAN.replace(",-1,", ",Day -1,").replace(",7,", ",D7,"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "title": 'Study "12, spring\n\nExported,2024-01-01\n' + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "group headings": ",Visit,\n" + CLEAN,
    "blank rows": CLEAN.replace("\nµ", "\n\n  \n,,\nµ") + ",,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "quoted after a space": CLEAN.replace(",3.5", ', "3.5"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "combining accents": CLEAN.replace("ë", "e\u0308", 1),
    "minus sign": CLEAN.replace("-", "−"),
}


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, content):
    assert chosen(saved(content)).frame.to_dict("list") == EXPECTED
    if content is not VARIANTS["times with a word"]:  # only a model knows that they are times
        assert hg.read_table(saved(content)).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    "content", [CLEAN.replace("mouse,day", " MOUSE ,Day"), CLEAN.replace(",", "  ")]
)
def test_the_wanted_names_find_a_header_in_any_case_or_between_spaces(saved, content):
    assert chosen(saved(content)).frame.to_dict("list") == EXPECTED


def test_a_heading_may_be_wrapped(saved):
    path = saved('Title\nid,"Tumour\nvolume",day,arm\na,1,2,x\na,<5,3,x\n')
    assert select(path, labels=["id", "arm"], time=["day"]).frame["day"].tolist() == [2, 3]
    with pytest.raises(hg.DataError, match="line 5"):
        select(path, numbers=["tumour volume"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "Ærø", "µg ±5 °C", "Müller’s", "€", "ÉÈ", "ñ–ß"])
def test_one_odd_letter_far_down_is_decoded(saved, encoding, name):
    content = "mouse,day,volume\n" + "a,1,2.5\n" * 3000 + f"{name},1,2\n" + "a,1,2.5\n" * 777
    assert chosen(saved(content.encode(encoding))).frame["mouse"][3000] == name


@given(st.text(st.characters(min_codepoint=0xA1, categories=["Ll", "Sm", "So"]), min_size=1))
@example("−4")
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, symbols):
    path, name = tmp_path_factory.mktemp("utf") / "t.csv", unicodedata.normalize("NFC", symbols)
    path.write_bytes(f"mouse,day,volume\n{name},1,2\n".encode() + b"Lake A,1,338.69\n" * 40)
    assert chosen(path).frame["mouse"][0] == name


def test_other_containers_and_encodings(saved, tmp_path):
    pd.DataFrame(EXPECTED).set_index("mouse").to_parquet(tmp_path / "table.parquet")
    for path in (tmp_path / "table.parquet", saved(gzip.compress(CLEAN.encode()), "t.csv.gz")):
        assert chosen(path).frame.to_dict("list") == EXPECTED
    cyrillic = saved("mouse,day,volume\nЖук,1,2".encode("cp1251"))
    assert chosen(cyrillic, encoding="cp1251").frame["mouse"][0] == "Жук"


@pytest.mark.parametrize("ids", [["1.1", "1.10", "007", "7", "NA"], ["1.1", "1.10"], ["07", "8"]])
def test_ids_stay_text(saved, ids):
    path = saved("mouse,day,volume\n" + "".join(f"{name},0,1\n" for name in ids))
    assert chosen(path).frame["mouse"].tolist() == ids
    assert hg.read_table(path)["mouse"].tolist() == ids


def test_rows_that_only_look_like_codes_or_notes_are_kept(saved):
    assert hg.read_table(saved("a,b\n1,-99\n2,-40\n"))["b"].tolist() == [-99, -40]
    assert hg.read_table(saved("a,b\n1,-99\n2,4\n"), missing=-99)["b"].isna()[0]
    assert len(hg.read_table(saved("month,b\nDec 2024,1\n\nJan 2025,\nFeb 2025,\n"))) == 3


def test_text_names_the_columns_that_read_table_must_leave(saved):
    assert hg.read_table(saved("id,y\n1,2\nNA,3"), text="id")["id"].tolist() == ["1", "NA"]


def test_missing_values_in_their_usual_and_given_spellings(saved):
    cells = ["", "NA", "n/a", "NaN", "#N/A", ".", "-", "NULL", "<5", "0.0", "4"]
    path = saved("mouse,day,volume\n" + "".join(f"0,0,{cell}\n" for cell in cells))
    table = chosen(path, missing=("<5", "0"))
    np.testing.assert_array_equal(table.numbers("volume"), [np.nan] * 10 + [4])
    assert table.frame[["mouse", "day"]].notna().all(axis=None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("3.5", "<5"), r"'volume' has '<5' in line 6.*--missing '<5'"),
        (CLEAN.replace("Zoë", '"Z\no"', 1).replace("3.5", "x"), "'x' in line 5"),
        (CLEAN.replace("3.5", "-999"), "'-999' in line 4, .*code.*--missing=-999"),
        (CLEAN.replace("3.5", "5%"), "'5%' in line 4.*percent signs: [^-]*$"),
        ("mouse,day,volume\na,m,1\na,f,2", "neither a number nor a date"),
        (CLEAN.replace("3.5", "inf"), "line 4.*infinite"),
        (CLEAN.replace("3.5", "3,5"), "Line 4 has 4 cells under 3 headings"),
        (CLEAN.replace("3.5", '"3,5"'), "'3,5' in line 4.*one decimal mark"),
        (CLEAN.replace("80.25", '"80'), "Line 3 has a quotation mark"),
        (CLEAN.replace("3.5", "3.5¹"), "'3.5¹' in line 4.*footnote"),
        (CLEAN.replace("3.5", "10³"), "'10³' in line 4.*1e3"),
        (CLEAN.replace("3.5", "3₂"), "'3₂' in line 4"),
        (CLEAN.replace("mouse", ""), "no column 'mouse'.*No heading stands over column 1"),
        (CLEAN.partition("\n")[2], "no header row"),
        pytest.param(CLEAN.replace("µ2", "x" * 140_000), "Line 4 .* 131,072", id="long cell"),
        pytest.param("x" * 140_000 + CLEAN, "Line 1 .* 131,072", id="long heading"),
        ("mouse,day,volume\nконтроль,1,2\nлечение,1,2".encode("cp1251"), "--encoding cp1251"),
        (CLEAN.replace("Zoë", "Müller").encode() + b"\xff,1,2", "damaged characters"),
        *(
            (f"mouse,day,volume\n{name},1,2\n".encode() + b"\xe9,1,2", "damaged characters")
            for name in ("Città", "山", "Việt")
        ),
        (CLEAN + "Total,6,1000\n", "Line 5 begins with 'Total'"),
        (CLEAN.replace("volume", "volumes"), "no column 'volume'. Did you mean 'volumes'"),
        ("mouse,day,volume,volume\na,1,2,3", "Columns 3 and 4"),
        ('mouse,day,volume\na,1,"1,234"\na,2,987', "'1,234' in line 2.*--decimal"),
        ("mouse;day;volume\na;1;1.234\na;2;987", "'1.234' in line 2.*--decimal"),
        ("mouse,day,volume\na,01/02/2024,1", "line 2.*01 February 2024 or 02 January.*--dates"),
        ("mouse,day,volume\n", "no rows"),
        ("", "no rows"),
        (bytes(range(256)), "not text"),
    ],
)
def test_an_ambiguous_file_gets_a_message_that_names_the_cause(saved, content, message):
    with pytest.raises(hg.DataError, match=message):
        chosen(saved(content))


def test_day_numbers_are_dates_only_in_a_column_so_called(saved):
    path = saved("visit_date,day\n45322,45322\n")
    assert hg.read_table(path).iloc[0].tolist() == [pd.Timestamp("2024-01-31"), 45322]
    assert select(path, time=["visit_date"]).frame.iloc[0, 0] == pd.Timestamp("2024-01-31")


def test_options_resolve_an_ambiguity(saved):
    path = saved("day;volume\n01/02/2024;1.234\n")
    first = hg.read_table(path, dates="dmy", decimal="comma").iloc[0].tolist()
    second = hg.read_table(path, dates="mdy", decimal=".").iloc[0].tolist()
    assert first == [pd.Timestamp("2024-02-01"), 1234]
    assert second == [pd.Timestamp("2024-01-02"), 1.234]


def test_a_workbook_gives_the_sheet_that_has_the_columns(workbook):
    path = workbook(notes=[["Read me"]], data=[["Title"], [], *ROWS], merge="A4:A5")
    table = chosen(path)
    assert table.frame.to_dict("list") == EXPECTED
    assert table.lines.tolist() == [4, 5, 6]


def test_a_workbook_with_two_tables_needs_a_choice(workbook):
    path = workbook(first=ROWS[:2], second=ROWS)
    with pytest.raises(hg.DataError, match=r"'first' and 'second'.*--sheet"):
        chosen(path)
    with pytest.raises(hg.DataError, match="no sheet 'third'"):
        chosen(path, sheet="third")
    for sheet in ("Second", "3", 3):
        assert hg.read_table(path, sheet=sheet).to_dict("list") == EXPECTED


def test_typed_cells_keep_their_values_beside_text(workbook):
    day = datetime.date(2024, 1, 2)
    path = workbook(data=[ROWS[0], [7, day, 1.234], ["007", "2024-01-03", "2,5"], [7.5, day, None]])
    table = chosen(path, decimal="comma")
    assert table.frame["mouse"].tolist() == ["7", "007", "7.5"]
    assert table.frame["day"].dt.day.tolist() == [2, 3, 2]
    np.testing.assert_array_equal(table.numbers("volume"), [1.234, 2.5, np.nan])


def test_dates_that_a_spreadsheet_half_converted_are_refused(workbook):
    path = workbook(data=[ROWS[0], ["a", datetime.date(2024, 12, 1), 1], ["a", "13/01/2024", 1]])
    with pytest.raises(hg.DataError, match=r"line 3.*swapped"):
        chosen(path)


@pytest.mark.parametrize("name", ["bad.xlsx", "bad.parquet", "bad.csv.gz"])
def test_a_damaged_container_is_refused(saved, name):
    with pytest.raises(hg.DataError, match="cannot be read"):
        chosen(saved(CLEAN, name))


def test_rows_without_data_are_counted(saved):
    path = saved("mouse,day,volume,note\n,,,(text)\n" + CLEAN.partition("\n")[2] + "```\n")
    counted = left_out(chosen(path), {}).to_numpy().tolist()
    assert counted == [["notes under the table", 1, "line 6"], ["units", 1, "line 2"]]
    with pytest.warns(UserWarning, match=r"units \(line 2\)"):
        assert len(hg.read_table(path)) == 3


def test_a_part_of_the_sheet_and_dropped_rows(saved):
    path = saved("".join(f"x,{line},9\n" for line in ["a,b,c", *CLEAN.split(), "1,2,3"]))
    assert chosen(path, cells="B2:D5").frame.to_dict("list") == EXPECTED
    assert chosen(saved(CLEAN), drop=("zo*",)).lines.tolist() == [4]
    with pytest.raises(hg.DataError, match="'Zoe' matches no"):
        chosen(saved(CLEAN), drop=("Zoe",))


def test_a_compressed_file_may_be_damaged_or_unpack_too_far(saved, workbook, monkeypatch):
    packed = gzip.compress(CLEAN.encode() * 999)
    for damaged in (packed[:-20], packed[:12] + b"\xff" * 9 + packed[21:]):
        with pytest.raises(hg.DataError, match="cannot be read"):
            chosen(saved(damaged, "t.csv.gz"))
    monkeypatch.setattr(size_limits, "_ALWAYS_ALLOWED_BYTES", 0)
    monkeypatch.setattr(size_limits, "_MAX_RATIO", 2)
    for path in (saved(packed, "t.csv.gz"), workbook(data=ROWS)):
        with pytest.raises(hg.DataError, match="unpacks to over"):
            chosen(path)


def test_an_error_cell_is_refused_as_in_a_csv(workbook):
    path = workbook(data=[*ROWS, ["a", 1, "#DIV/0!"], ["a", 2, "#N/A"]])
    with pytest.raises(hg.DataError, match=r"'#DIV/0!' in line 5.*--missing '#DIV/0!'"):
        chosen(path)
    assert np.isnan(chosen(path, missing=("#DIV/0!",)).numbers("volume")[3:]).all()


def test_a_workbooks_durations_are_times(workbook):
    hours = [datetime.time(6), datetime.timedelta(hours=36)]
    path = workbook(data=[ROWS[0], *(["a", time, 1] for time in hours), ["a", None, 1]])
    for frame in (chosen(path).frame, hg.read_table(path)):
        assert (frame["day"] / pd.Timedelta(days=1)).tolist()[:2] == [0.25, 1.5]


@pytest.mark.parametrize("suffix", workbooks.WRITERS)
def test_every_kind_of_workbook_is_read(tmp_path, suffix):
    workbooks.WRITERS[suffix](path := tmp_path / f"book{suffix}", [["Title"], *ROWS])
    table = chosen(path)
    assert table.frame.to_dict("list") == EXPECTED
    assert table.lines.tolist() == [3, 4, 5]


@pytest.mark.parametrize("separator", ["\t", "|", ";"])
def test_every_separator_is_read(saved, separator):
    assert hg.read_table(saved(CLEAN.replace(",", separator))).to_dict("list") == EXPECTED


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=5, max_size=5))
def test_what_we_write_reads_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("round") / "table.csv"
    frame = pd.DataFrame({"mouse": ["=1+1", "-a", 'x,"y"', "-5", "@b"], "day": 1, "volume": values})
    write_csv(frame, path)
    assert chosen(path).frame.to_dict("list") == frame.to_dict("list")
