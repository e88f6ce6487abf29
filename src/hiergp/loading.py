"""Opening a saved fit of any model."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import hiergp
from hiergp._utils.atomic import PathName
from hiergp._utils.records import Record
from hiergp.base import Fit, overview, probe
from hiergp.errors import DataError, SettingError
from hiergp.io.saved import archive
from hiergp.io.saved.encoding import function_name

if TYPE_CHECKING:
    from hiergp.gp.means import Custom

_SMALL_FILE_BYTES = 200_000  # a fit this small is quickly checked by predicting its rows
# The model to import first, since importing them all takes half a second.
_MODEL_OF_FIT = {
    "trajectory_fit": "TrajectoryGP",
    "regression_fit": "GPRegression",
    "neighbour_fit": "SMap",
}


def load(
    path: PathName,
    *,
    mean: "Callable[..., ArrayLike] | Custom | None" = None,
    kernels: Callable[..., ArrayLike] | Sequence[Callable[..., ArrayLike]] = (),
) -> Fit:
    """Open a fit that `fit.save` wrote, in this version of hiergp or an earlier one.

    Parameters
    ----------
    path : str or path
        The saved file.
    mean : callable or hiergp.means.Custom, optional
        The function of a `Custom` mean. A saved fit holds no code, so it must be passed again.
    kernels : callable or sequence of callable, optional
        The function of each `CustomKernel`, known by its name.

    Returns
    -------
    Fit
        The fit, of the class that was saved.

    Raises
    ------
    DataError
        If the file is damaged, or was saved by a newer version.
    SettingError
        If a function is needed and absent, or is not the one that was fitted.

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
    named = {function_name(f): f for f in ([kernels] if callable(kernels) else kernels)}

    def find_function(name: str) -> Callable[..., Any]:
        function = named.get(name, getattr(mean, "function", mean))
        if not callable(function):
            raise SettingError(
                f"This fit uses your own function {name!r}, and a saved fit holds no code. Pass it "
                "again in Python: hg.load(path, mean=your_function), or kernels=[your_function] "
                "for a kernel."
            )
        return function

    fit, expected, checksummed = archive.read(file, find_class, find_function)
    if not isinstance(fit, Fit):
        raise DataError(f"{file} holds no fit. Use a file written by fit.save().")
    if not checksummed:
        with archive.reporting_damage(file):
            overview(fit)  # reads most parts of a fit, at little cost
            if file.stat().st_size < _SMALL_FILE_BYTES:
                fit.fitted()
    if expected is not None and not np.allclose(probe(fit), expected, 1e-6, 0, equal_nan=True):
        raise SettingError(
            "With this function the fit does not give the values that it gave when it was "
            "saved. Pass the function that it was fitted with."
        )
    return fit


def find_class(tag: str) -> type[Record]:
    """The record class with this tag. A class registers its tag when its module is imported."""
    for name in (_MODEL_OF_FIT.get(tag, "GPEDM"), *hiergp.__all__):
        if tag not in Record._classes_by_tag:
            getattr(hiergp, name)
    return Record._classes_by_tag[tag]
