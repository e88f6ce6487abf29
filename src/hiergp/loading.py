"""Opening a saved fit of any model."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import hiergp
from hiergp._utils.atomic import PathName
from hiergp._utils.records import Record
from hiergp.base import Fit, probe
from hiergp.errors import DataError, SettingError
from hiergp.io.saved import archive

if TYPE_CHECKING:
    from hiergp.gp.means import Custom


def load(path: PathName, *, mean: "Callable[..., Any] | Custom | None" = None) -> Fit:
    """Open a fit that `fit.save` wrote, in this version of hiergp or an earlier one.

    Parameters
    ----------
    path : str or path
        The saved file.
    mean : callable or hiergp.means.Custom, optional
        The function of a `Custom` mean. A saved fit holds no code, so it must be passed again.

    Returns
    -------
    Fit
        The fit, of the class that was saved.

    Raises
    ------
    DataError
        If the file is damaged, or was saved by a newer version.
    SettingError
        If `mean` is needed and absent, or is not the function that was fitted.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.trend(40)
    >>> fit = hg.GPRegression(y="y", x="x").fit(table)
    >>> path = fit.save("trend.hiergp")
    >>> hg.load(path).predict(table).equals(fit.predict(table))
    True
    """
    file = Path(path).expanduser()
    fit, expected = archive.read(file, find_class, getattr(mean, "function", mean))
    if not isinstance(fit, Fit):
        raise DataError(f"{file} holds no fit. Use a file written by fit.save().")
    if expected is not None and not np.allclose(probe(fit), expected, 1e-6, 0, equal_nan=True):
        raise SettingError(
            "With this mean function the fit does not give the values that it gave when it was "
            "saved. Pass the function that it was fitted with."
        )
    return fit


def find_class(tag: str) -> type[Record]:
    """The record class with this tag. A class registers its tag when its module is imported."""
    for name in hiergp.__all__:
        if tag not in Record._classes_by_tag:
            getattr(hiergp, name)
    return Record._classes_by_tag[tag]
