"""Opening a saved fit of any model."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from hiergp.io import saved as storage
from hiergp.errors import DataError, SettingError
from hiergp._utils.atomic import PathName
from hiergp.base import Fit, probe
from hiergp._utils.records import Record

_HOMES = ()


def load(path: PathName, *, mean: Callable[..., Any] | None = None) -> Any:
    """The fit that `fit.save(path)` wrote. A fit with your own mean function needs it again."""
    file = Path(path).expanduser()
    fit, expected = storage.read(file, _kind_named, getattr(mean, "function", mean))
    if not isinstance(fit, Fit):
        raise DataError(f"{file} holds no fit. Use a file written by fit.save().")
    if expected is not None and not np.allclose(probe(fit), expected, 1e-6, 0, equal_nan=True):
        raise SettingError(
            "With this mean function the fit does not give the values that it gave when it was "
            "saved. Pass the function that it was fitted with."
        )
    return fit


def _kind_named(name: str) -> type[Record]:
    for home in _HOMES:
        if name not in Record.kinds:
            import_module(f"hiergp.{home}")
    if name not in Record.kinds:
        raise DataError(f"This fit has a part, {name!r}, from a newer hiergp. Upgrade hiergp.")
    return Record.kinds[name]
