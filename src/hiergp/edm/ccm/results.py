"""The table from `ccm`, as a verdict for each pair."""

import pandas as pd

from hiergp.errors import DataError, require_between

PAIR = ["source", "target"]
P_VALUES = ["p_value", "p_convergence"]
_TIMING = ["rho_after", "rho_before", "rho_same_step", "timely"]
_SUMMARISED = [*PAIR, "E", "library_size", "rho", *_TIMING, *P_VALUES]


def ccm_summary(table: pd.DataFrame, significance: float = 0.05) -> pd.DataFrame:
    """Give a verdict on each pair that `ccm` tested.

    Parameters
    ----------
    table : DataFrame
        The result of `ccm`, some of its rows, or several results joined by ``pd.concat``.
    significance : float, default 0.05
        The largest p-value that passes a test. No correction is made for the number of pairs.

    Returns
    -------
    DataFrame
        A row for each ``hypothesis``, with its skill at the largest library and its tests. A link
        is ``supported`` if it is ``timely`` and passes both tests.

    Examples
    --------
    >>> import hiergp as hg
    >>> chain = hg.simulate.hastings_powell(200)
    >>> links = hg.ccm(chain, ["X", "Y"], time="time", E=3, samples=10, surrogates=19, seed=1)
    >>> hg.ccm_summary(links).index.tolist()
    ['X drives Y', 'Y drives X']
    """
    require_between("significance", significance, 0, 1)
    _require_links(table)
    largest = table.groupby("hypothesis", sort=False)["library_size"].transform("max")
    pairs = table[table["library_size"] == largest].set_index("hypothesis")
    passed = pairs[P_VALUES].le(significance).all(axis=1)
    return pairs[_SUMMARISED].assign(supported=passed & pairs["timely"])


def _require_links(table: pd.DataFrame) -> None:
    needed = {*_SUMMARISED, "hypothesis", "rows", "left_out"}
    if not needed <= set(getattr(table, "columns", ())) or table.empty:
        raise DataError("This needs one or more rows of the table that hg.ccm returns.")


def best_of_each_pair(summary: pd.DataFrame) -> pd.DataFrame:
    """A pair may have been tried at several lags."""
    return summary[summary.groupby(PAIR)["rho_after"].rank("first", ascending=False) == 1]
