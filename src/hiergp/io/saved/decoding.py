"""JSON nodes back to values. Nothing in a file can name code to run."""

import datetime
import decimal
import io
import zipfile
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from hiergp.io.saved.records import SavedRecord

_SCALARS: dict[str, Callable[[Any], Any]] = {
    "missing": lambda name: {"<NA>": pd.NA, "NaT": pd.NaT}[name],
    "number": lambda parts: np.frombuffer(bytes.fromhex(parts[1]), parts[0])[0],
    "float": float,
    "range": lambda parts: range(*parts),
    "slice": lambda parts: slice(*parts),
    "timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
    "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "decimal": decimal.Decimal,
}


Functions: TypeAlias = Callable[[str], Callable[..., Any]]
"""Finds the user's function that was saved under a name."""


class Decoder:
    def __init__(self, archive: zipfile.ZipFile, functions: Functions) -> None:
        self._archive = archive
        self._functions = functions
        self._arrays: dict[str, Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag in _SCALARS:
            return _SCALARS[tag](content)
        return getattr(self, f"_read_{tag}")(content)

    def _read_tuple(self, items: Any) -> Any:
        return tuple(self.decode(items))

    def _read_dict(self, pairs: Any) -> Any:
        return dict(self.decode(pairs))

    def _read_record(self, content: Any) -> Any:
        tag, fields = content
        return SavedRecord(tag, {name: self.decode(node) for name, node in fields.items()})

    def _read_function(self, name: str) -> Any:
        return self._functions(name)

    def _read_array(self, name: str) -> Any:
        if name not in self._arrays:
            content = io.BytesIO(self._archive.read(name))  # reading it whole checks its CRC
            self._arrays[name] = np.lib.format.read_array(content, allow_pickle=False)
        return self._arrays[name]

    def _read_arrow(self, name: str) -> Any:
        table = pa.ipc.open_stream(self._archive.read(name)).read_all()
        table.validate(full=True)
        # pandas does not restore every one of Arrow's dtypes, such as a dictionary.
        dtype = table.schema.pandas_metadata["columns"][0]["numpy_type"]
        if dtype.endswith("[pyarrow]") or dtype == "object":
            return pd.Series(pd.arrays.ArrowExtensionArray(table.column(0)))
        return table.to_pandas()["values"]

    def _read_objects(self, content: Any) -> Any:
        shape, items = content
        return np.fromiter(self.decode(items), dtype=object, count=len(items)).reshape(shape)

    def _read_text(self, content: Any) -> Any:
        distinct, codes, dtype = self.decode(content)
        return pd.Series([*distinct, None], dtype=dtype).take(codes).reset_index(drop=True)

    def _read_categorical(self, content: Any) -> Any:
        categories, codes, ordered = self.decode(content)
        return pd.Categorical.from_codes(codes, categories, ordered)

    def _read_range_index(self, content: Any) -> Any:
        *bounds, name = self.decode(content)
        return pd.RangeIndex(*bounds, name=name)

    def _read_index(self, content: Any) -> Any:
        arrays, names = self.decode(content)
        levels = [pd.Index(values, dtype=values.dtype, tupleize_cols=False) for values in arrays]
        if len(levels) > 1:
            return pd.MultiIndex.from_arrays(levels, names=names)
        return levels[0].set_names(names)

    def _read_series(self, content: Any) -> Any:
        index, name, values = self.decode(content)
        return _series(values).set_axis(index).rename(name)

    def _read_frame(self, content: Any) -> Any:
        index, names, columns = self.decode(content)
        frame = pd.DataFrame(dict(enumerate(map(_series, columns))), pd.RangeIndex(len(index)))
        frame.index, frame.columns = index, names
        return frame


def _series(values: Any) -> pd.Series:
    """The dtype is stated, or pandas would turn a column of objects into text or dates."""
    return pd.Series(values, dtype=values.dtype)
