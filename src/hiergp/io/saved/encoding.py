"""Values to JSON nodes. A node is a plain value, a list, or `{tag: content}`.

- `record`: `[tag, {field: node}]`: the fit, its model, a kernel, a prior
- `tuple`, `dict`: The items; the `[key, value]` pairs
- `array`, `arrow`: The name of a member
- `objects`, `text`: `[shape, items]` of an object array; `[distinct cells, codes, dtype]` of a text
  column
- `frame`, `series`: `[index, column index, columns]`; `[index, name, column]`
- `index`, `range_index`: `[levels, names]`; `[start, stop, step, name]`
- `categorical`: `[categories, codes, ordered]`
- `number`: `[NumPy dtype, bytes in hexadecimal]`
- `float`, `decimal`, `missing`: Text: `inf` or `nan`; the digits; `<NA>` or `NaT`
- `timestamp`, `date`, `time`, `timedelta`: ISO 8601 text
- `period`, `range`, `slice`: `[ordinal, frequency]`; `[start, stop, step]`
- `function`: The name of the user's function
"""

import datetime
import decimal
import math
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hiergp._utils.records import Record
from hiergp.errors import SettingError
from hiergp.io.saved.records import saved_fields


class Encoder:
    """Writes arrays to the archive as it meets them, each once however often it is used."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._seen: dict[int, tuple[Any, Any]] = {}
        self.functions: list[str] = []

    def encode(self, value: Any) -> Any:
        if type(value) in (type(None), bool, int, str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": [self.encode(item) for item in value]}
        if isinstance(value, Mapping):
            return {"dict": [[self.encode(key), self.encode(value[key])] for key in value]}
        if isinstance(value, Record):
            return self._record(value)
        if isinstance(value, np.ndarray | pd.DataFrame | pd.Series | pd.Index):
            if id(value) not in self._seen:  # holding the value keeps its id from being reused
                self._seen[id(value)] = value, self._bulk(value)
            return self._seen[id(value)][1]
        if callable(value):
            self.functions.append(function_name(value))
            return {"function": self.functions[-1]}
        return _scalar(value)

    def _record(self, record: Any) -> Any:
        if record._tag is None:
            kind = type(record).__name__
            raise SettingError(f"A fit that uses your own class {kind} cannot be saved.")
        fields = {
            name: self.encode(getattr(record, field.name))
            for name, field in saved_fields(record).items()
        }
        return {"record": [record._tag, fields]}

    def _bulk(self, value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            columns = [self._column(column) for _, column in value.items()]
            return {"frame": [self._index(value.index), self._index(value.columns), columns]}
        if isinstance(value, pd.Series):
            name = self.encode(value.name)
            return {"series": [self._index(value.index), name, self._column(value)]}
        return self._index(value) if isinstance(value, pd.Index) else self._array(value)

    def _index(self, index: pd.Index) -> Any:
        if isinstance(index, pd.RangeIndex):
            return {"range_index": [index.start, index.stop, index.step, self.encode(index.name)]}
        levels = [self._column(index.get_level_values(level)) for level in range(index.nlevels)]
        return {"index": [levels, self.encode(list(index.names))]}

    def _column(self, column: Any) -> Any:
        if isinstance(column.dtype, np.dtype | pd.SparseDtype):
            return self._array(np.asarray(column))
        if isinstance(column.dtype, pd.CategoricalDtype):
            values = column.array
            parts = [self._index(values.categories), self._array(values.codes), values.ordered]
            return {"categorical": parts}
        if isinstance(dtype := column.dtype, pd.StringDtype):
            cells = column.array.to_numpy(dtype=object, na_value=None)
            codes, distinct = pd.factorize(cells)
            name = f"string[{dtype.storage}]" if dtype.na_value is pd.NA else "str"
            return {"text": [distinct.tolist(), self._array(codes.astype("int32")), name]}
        table = pa.Table.from_pandas(pd.DataFrame({"values": column.array}))
        with self._member("arrow") as file, pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table)
        return {"arrow": self._archive.filelist[-1].filename}

    def _array(self, array: Any) -> Any:
        if array.dtype == object:
            return {"objects": [list(array.shape), self.encode(array.ravel().tolist())]}
        with self._member("npy") as file:
            np.save(file, array, allow_pickle=False)
        return {"array": self._archive.filelist[-1].filename}

    def _member(self, suffix: str) -> IO[bytes]:
        name = f"arrays/{len(self._archive.filelist)}.{suffix}"
        return self._archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)


def function_name(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _scalar(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return {"missing": str(value)}
    if isinstance(value, np.generic):
        return {"number": [value.dtype.str, value.tobytes().hex()]}
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, str):
        return str(value)
    if isinstance(value, range | slice):
        return {type(value).__name__: [_bound(n) for n in (value.start, value.stop, value.step)]}
    if isinstance(value, datetime.datetime):
        return {"timestamp": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        return {"timedelta": pd.Timedelta(value).isoformat()}
    if isinstance(value, pd.Period):
        return {"period": [value.ordinal, value.freqstr]}
    if isinstance(value, datetime.date | datetime.time | decimal.Decimal):
        return {type(value).__name__.lower(): str(value)}
    raise SettingError(
        f"This fit holds a value of type {type(value).__name__}, which cannot be saved. Use "
        "text, numbers or dates in the table's columns and index."
    )


def _bound(number: Any) -> int | None:
    return None if number is None else int(number)
