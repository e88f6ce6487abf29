import datetime
import decimal
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hiergp import DataError, SettingError
from hiergp._utils import memory as limits
from hiergp._utils.records import Record
from hiergp.data.table import Table
from hiergp.io.saved.archive import read as read_archive
from hiergp.io.saved.archive import write

DAYS = pd.date_range("2024-03-30", periods=3)
COLUMNS = {
    "float": [0.1, np.nan, -np.inf],
    "small": np.array([1, 2, 3], "uint8"),
    "flag": [True, False, True],
    "text": ["a", None, "NA"],
    "string": pd.array(["a", None, ""], "string"),
    "objects": pd.Series(["a", "b", "c"], dtype=object),
    "mixed": [1, "1", decimal.Decimal("1.10")],
    "dates": [datetime.date(2024, 1, 1), pd.NaT, None],
    "nullable": pd.array([1, None, 3], "Int16"),
    "boolean": pd.array([True, None, False], "boolean"),
    "category": pd.Categorical(["b", None, "a"], ["b", "a", "c"], ordered=True),
    "bins": pd.cut([1, 2, 3], 2),
    "seconds": DAYS.as_unit("s"),
    "zoned": DAYS.tz_localize("Europe/Zurich"),
    "period": DAYS.to_period("M"),
    "elapsed": DAYS - DAYS[0],
    "arrow": pd.array([1, None, 3], "int32[pyarrow]"),
    "arrow text": pd.array(["a", None, "c"], "string[pyarrow]"),
    "arrow duration": pd.array(DAYS - DAYS[0], "duration[s][pyarrow]"),
    "arrow category": pd.arrays.ArrowExtensionArray(pa.array(["a", "b", "a"]).dictionary_encode()),
    "arrow decimal": pd.arrays.ArrowExtensionArray(pa.array(map(decimal.Decimal, "123"))),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.hiergp"


def read(path):
    return read_archive(path, Record._classes_by_tag.__getitem__, None)[0]


def round_trip(value, path):
    write(path, value, list)
    return read(path)


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | change(members)).items():
            archive.writestr(name, content)


@pytest.mark.parametrize("repeats", [0, 1, 50])
def test_frames_keep_every_dtype(path, repeats):
    frame = pd.DataFrame(COLUMNS).iloc[[0, 1, 2] * repeats]
    pd.testing.assert_frame_equal(round_trip(Table(frame), path).frame, frame, check_exact=True)


@pytest.mark.parametrize("keys", [*COLUMNS, ["text", "zoned"]])
def test_frames_keep_any_index(path, keys):
    frame = pd.DataFrame(COLUMNS).assign(y=1).set_index(keys)[["y"]]
    pd.testing.assert_frame_equal(round_trip(frame, path), frame, check_freq=False)


def test_plain_values_keep_their_types(path):
    value = {
        "a": (1, 1.0, True, None, [float("inf"), "x"], np.float32(0.1), np.int64(3)),
        (1, "b"): [pd.Timestamp("2024-01-01 10:00"), pd.Timedelta(days=2), range(3), slice(2)],
    }
    assert repr(round_trip(value, path)) == repr(value)
    series = pd.Series([1.5], ["a"], name="n")
    pd.testing.assert_series_equal(round_trip(series, path), series)


def test_an_array_is_stored_once_and_in_its_own_order(path):
    array = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    first, second = round_trip([array, array], path)
    assert first is second
    assert first.flags.f_contiguous
    np.testing.assert_array_equal(first, array)


def test_what_cannot_be_saved_is_named(path):
    class Mine(Record):
        pass

    for value, name in ((Mine(), "Mine"), (np.array([object()]), "object")):
        with pytest.raises(SettingError, match=name):
            write(path, value, list)


def test_damage_anywhere_is_noticed_or_harmless(path):
    frame = pd.DataFrame(COLUMNS)[["float", "zoned"]]
    write(path, Table(frame), list)
    whole, noticed = path.read_bytes(), 0
    for place in range(0, len(whole), 7):
        for content in (whole[:place], whole[:place] + b"\xa5" + whole[place + 1 :]):
            path.write_bytes(content)
            try:
                pd.testing.assert_frame_equal(read(path).frame, frame)
            except DataError:
                noticed += 1
    assert noticed > len(whole) / 7


def test_a_sparse_column_comes_back_dense(path):
    frame = pd.DataFrame({"y": [0, 1.5, np.nan]})
    pd.testing.assert_frame_equal(round_trip(frame.astype("Sparse[float]"), path), frame)


def test_what_would_not_load_is_refused_when_saving(path, monkeypatch):
    monkeypatch.setattr("hiergp.io.saved.decoding.Decoder._read_arrow", lambda *_: int("x"))
    with pytest.raises(SettingError, match="cannot be saved"):
        write(path, pd.DataFrame(COLUMNS), list)


def test_an_edited_manifest_is_damage(path):
    write(path, {"y": "size"}, list)
    rewrite(path, lambda old: {"manifest.json": old["manifest.json"].replace(b"size", b"sise")})
    with pytest.raises(DataError, match="damaged"):
        read(path)


def test_a_newer_format_is_named(path):
    write(path, 1, list)
    rewrite(path, lambda _: {"manifest.json": json.dumps({"format": 99})})
    with pytest.raises(DataError, match="newer hiergp"):
        read(path)


def test_a_pickled_array_is_never_opened(path):
    write(path, np.ones(1), list)
    np.save(pickled := io.BytesIO(), np.array([{}]), allow_pickle=True)
    rewrite(path, lambda _: {"arrays/0.npy": pickled.getvalue()})
    with pytest.raises(DataError, match="damaged"):
        read(path)


def test_a_file_too_large_for_memory_is_refused(path, monkeypatch):
    write(path, np.ones(2_000_000), list)
    monkeypatch.setattr(limits, "free_memory", lambda: 1e6)
    with pytest.raises(DataError, match="needs about 32 MB"):
        read(path)
