"""Convergent cross mapping (Sugihara et al. 2012): does one variable drive another?"""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from hiergp._utils.random import resolve_seed
from hiergp.data.panel import Panel
from hiergp.data.table import Names, Source, as_names
from hiergp.edm.ccm.cross_mapping import CCMSettings, group_scaling
from hiergp.edm.ccm.surrogates import NullModel
from hiergp.edm.model import Embedding
from hiergp.edm.outliers import outlier_caution
from hiergp.edm.smap.simplex import Simplex
from hiergp.errors import (
    SettingError,
    require_within_limit,
)
from hiergp.parallel import parallel_map

MOST_PAIRS = 250_000  # those of 500 columns


def ccm(
    table: Source,
    columns: Names,
    *,
    time: Names | None = None,
    group: Names | None = None,
    targets: Names | None = None,
    E: int | Literal["auto"] = "auto",
    tau: int = 1,
    lag: int = 0,
    library_sizes: Sequence[int] | None = None,
    samples: int = 100,
    exclude: int = 0,
    surrogates: int = 199,
    null: NullModel = "auto",
    season: float | None = None,
    level: float = 0.95,
    keep_outliers: bool = False,
    seed: int | None = None,
) -> pd.DataFrame:
    """Test which variables drive which, by convergent cross mapping.

    If a source drives a target, the target's lags can estimate the source, and better from a larger
    library (Sugihara et al. 2012). The tests search delays of up to 4 `tau`, and `lag`.

    Parameters
    ----------
    table : DataFrame, dict of columns, or path
        The data, with a row for each time and group.
    columns : str or list of str
        The proposed causes. Each is tested against each other one, or against each of `targets`.
    time : str or list of str, optional
        The time column, or columns such as year and month. By default, the frame's date index.
    group : str or list of str, optional
        The columns that name each series. Groups share one library, after each is standardised.
    targets : str or list of str, optional
        The proposed effects. By default, `columns`.
    E : int or "auto", default "auto"
        Lags of the target in a state. "auto" takes each target's best for Simplex, and at least 2.
    tau : int, default 1
        Time steps between lags.
    lag : int, default 0
        Time steps by which the source leads the target's latest value, in ``rho``.
    library_sizes : list of int, optional
        The numbers of rows in a library. By default, up to ten sizes from very few to all rows.
    samples : int, default 100
        Random libraries of each size, drawn without replacement.
    exclude : int, default 0
        Time steps left out on each side of the row that is estimated.
    surrogates : int, default 199
        Surrogates of the source, of each kind: at least 19, or 0 to skip the tests.
    null : {"auto", "seasonal", "phase", "shuffle"}, default "auto"
        What surrogates keep: "phase" the trend and autocorrelation, "seasonal" a cycle too, and
        "shuffle" only the values. "auto" is seasonal if there is a season, and otherwise phase.
    season : float, optional
        Time steps in a seasonal cycle. By default, taken from the dates or the source's spectrum.
    level : float, default 0.95
        The fraction of the random libraries whose skill lies between ``lower`` and ``upper``.
    keep_outliers : bool, default False
        Use even a value that looks like a gross error, which is otherwise read as missing.
    seed : int, optional
        Fixes the libraries and the surrogates.

    Returns
    -------
    DataFrame
        A row for each pair and ``library_size``, with these columns.

        - ``source``, ``target``, ``hypothesis``: the proposed cause, its effect, and both in words.
        - ``rho``, ``sd``, ``lower``, ``upper``: the skill's mean and variation among libraries.
        - ``p_value``, ``p_convergence``: tests of the full library's best skill, and of its rise
          from a very small library.
        - ``rho_after``, ``rho_before``, ``rho_same_step``: the skill of the target's later values,
          that of its earlier ones, and the plain correlation.
        - ``timely``: whether ``rho_after`` beats the plain correlation, and is not clearly below
          ``rho_before``.
        - ``E``, ``null``, ``rows``, ``left_out``: the settings used, and the rows used and not.
        - ``caution``: only if values were read as missing, which and where.

    See Also
    --------
    ccm_summary : A verdict for each pair.
    ccm_plot : Skill against library size.
    ccm_report : Both, as an HTML page.

    Examples
    --------
    Temperature moves next year's stock of fish, and not the reverse.

    >>> import numpy as np
    >>> import hiergp as hg
    >>> temp, fish = np.random.default_rng(1).normal(size=150), np.ones(150)
    >>> for t in range(1, 150):
    ...     fish[t] = fish[t - 1] * np.exp(2 * (1 - fish[t - 1]) + 0.2 * temp[t - 1])
    >>> lake = {"year": range(150), "temp": temp, "fish": fish}
    >>> links = hg.ccm(lake, ["temp", "fish"], time="year", seed=1)
    >>> hg.ccm_summary(links)["supported"].to_dict()
    {'temp drives fish': True, 'fish drives temp': False}
    """
    names = _distinct_names(columns)
    effects = _distinct_names(columns if targets is None else targets)
    require_within_limit(
        len(names) * len(effects) - len(set(names) & set(effects)),
        MOST_PAIRS,
        f"Cross mapping {len(names):,} columns",
        "pairs",
        "Choose fewer columns, or name the effects of interest as targets.",
    )
    embedding = Embedding(
        y=_distinct_names(names + effects),
        x=names,
        time=time,
        group=group,
        E=E,
        tau=tau,
        keep_outliers=keep_outliers,
    )
    pairs = [(source, target) for source in names for target in effects if source != target]
    if not pairs:
        raise SettingError("Cross mapping needs two different columns: a cause and an effect.")
    settings = CCMSettings(
        tau=tau,
        lag=lag,
        sizes=library_sizes,
        samples=samples,
        exclude=exclude,
        surrogates=surrogates,
        null=null,
        season=season,
        level=level,
        seed=resolve_seed(seed),
    )
    data = embedding._training_data(table)
    given, panel = data.table, data.panel
    settings.require_capacity(len(panel), len(pairs))
    dimensions = parallel_map(
        partial(_embedding_dimension, panel, E, tau), effects, "Choosing E", threads=True
    )
    jobs = [(source, target, dimensions[effects.index(target)]) for source, target in pairs]
    results = parallel_map(
        partial(settings.cross_map_pair, panel), jobs, "Cross mapping", threads=True
    )
    links = {name: np.concatenate([r[name] for r in results]) for name in results[0]}
    caution = {"caution": outlier_caution(given, data.outliers)} if data.outliers else {}
    result = pd.DataFrame(links | {"left_out": len(given) - links["rows"]} | caution)
    result.attrs["time step"] = panel.panel_index.time_step.description
    return result


def _distinct_names(columns: Names) -> tuple[str, ...]:
    return tuple(dict.fromkeys(as_names(columns)))


def _embedding_dimension(panel: Panel, E: int | Literal["auto"], tau: int, target: str) -> int:
    """Simplex's choice for the target. It ignores the source, which keeps the tests fair."""
    if E != "auto":
        return int(E)
    model = Simplex(y=target, tau=tau, scaling=group_scaling(panel))
    return max(2, model._choose_E(panel, target, model._holdout(panel, target))[0])
