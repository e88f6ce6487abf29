import io

import numpy as np
import pandas as pd

from hiergp.report.csv import write_csv


def written(table):
    write_csv(table, file := io.BytesIO())
    return file.getvalue().decode().splitlines()


def test_text_that_would_run_gets_an_apostrophe_and_numbers_do_not():
    ids = ["=1+1", "+a", "-2+3", "@x", " =1", "-5", "a=b"]
    table = pd.DataFrame({"y": -1.5}, pd.CategoricalIndex(ids, name="=id"))
    guarded = ["'=1+1", "'+a", "'-2+3", "'@x", "' =1", "-5", "a=b"]
    assert written(table) == ["'=id,y", *(f"{name},-1.5" for name in guarded)]


def test_dates_flags_and_missing_values():
    table = pd.DataFrame(
        {"t": pd.to_datetime(["2024-01-31", None]), "y": [np.nan, 1 / 3], "ok": [True, False]}
    )
    assert written(table.assign(id=[None, "é"], none=None)) == [
        "t,y,ok,id,none",
        "2024-01-31,,True,,",
        ",0.3333333333333333,False,é,",
    ]
    assert written(table.iloc[:0]) == ["t,y,ok"]


def test_a_file_with_other_letters_than_ascii_has_a_byte_order_mark(tmp_path):
    for name, start in (("Zoë", b"\xef\xbb\xbfid"), ("Zoe", b"id")):
        write_csv(pd.DataFrame({"id": [name]}), tmp_path / "t.csv")
        assert (tmp_path / "t.csv").read_bytes().startswith(start)
