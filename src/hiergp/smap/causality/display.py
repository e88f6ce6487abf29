"""The table from `ccm` as verdicts, a figure and a report."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from hiergp.data.table import Table, left_out
from hiergp.errors import DataError, in_words, require_between, require_choice
from hiergp.files import PathName, require_not_a_table, write_file
from hiergp.report.content import Exhibit, Overview

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAIR = ["source", "target"]
_SUMMARISED = [*_PAIR, "E", "library_size", "rho", "p_value", "p_convergence"]
_MOST_FINDINGS = 8


def ccm_summary(table: pd.DataFrame, significance: float = 0.05) -> pd.DataFrame:
    """One row for each pair, at its largest library. `supported` needs skill and both tests."""
    require_between("significance", significance, 0, 1)
    _require_links(table)
    largest = table.groupby("hypothesis", sort=False)["library_size"].transform("max")
    pairs = table[table["library_size"] == largest].set_index("hypothesis")
    passed = pairs[["p_value", "p_convergence"]].le(significance).all(axis=1)
    return pairs[_SUMMARISED].assign(supported=passed & (pairs["rho"] > 0))


def ccm_plot(table: pd.DataFrame, kind: str = "convergence", ax: Any = None) -> "Figure":
    """'convergence': skill against library size for the strongest pairs. 'matrix': every pair."""
    from hiergp.plots.smap import convergence, cross_map_matrix

    require_choice("kind", kind, ("convergence", "matrix"))
    summary = ccm_summary(table)
    if kind == "convergence":
        return convergence(table, ax)
    # Of a pair that was tried at several lags, the best is drawn.
    summary = summary[summary.groupby(_PAIR)["rho"].rank("first", ascending=False) == 1]
    return cross_map_matrix(summary, summary["supported"], ax)


def ccm_report(table: pd.DataFrame, path: PathName = "report.html") -> Path:
    """Write one self-contained HTML page about the pairs, and return its path."""
    from hiergp.report.page import as_page

    require_not_a_table(path, ".html")
    page = as_page(ccm_overview(table), ccm_exhibits(table), {})
    return write_file(path, lambda file: file.write_text(page, encoding="utf-8"))


def ccm_overview(table: pd.DataFrame, data: Table | None = None) -> Overview:
    """The findings in `table`; given the `data`, also which of its rows have blanks."""
    data = Table(pd.DataFrame()) if data is None else data
    blanks = {f"{name} missing": cells.isna().to_numpy() for name, cells in data.frame.items()}
    summary = ccm_summary(table)
    names = list(dict.fromkeys([*table["source"], *table["target"]]))
    choices = {
        "direction": "the source is the proposed cause, and is estimated from the target's lags",
        "library sizes": f"{table['library_size'].min():,} to {table['library_size'].max():,}",
        "surrogates": in_words(table["null"].unique()),
    }
    cautions = []
    if summary["library_size"].max() < 30:
        cautions.append(
            "The largest library has fewer than 30 rows, too few to show most real links. Add "
            "rows, or similar series as groups."
        )
    shown = summary.drop(columns=_PAIR)
    title = f"Cross mapping of {in_words(names)}"
    return Overview(title, _findings(summary), cautions, choices, left_out(data, blanks), shown)


def ccm_exhibits(table: pd.DataFrame) -> list[Exhibit]:
    curves = Exhibit(
        "ccm",
        "Skill against library size",
        "If a variable drives another, the other's lags estimate it, and better as the library "
        "grows. Bands show the spread among random libraries.",
        table=table,
        figure=partial(ccm_plot, table),
        show_table=False,
    )
    matrix = Exhibit(
        "pairs",
        "Every pair",
        "Skill at the largest library. A frame marks a pair that passes both tests at 5%.",
        figure=partial(ccm_plot, table, "matrix"),
    )
    return [curves, matrix] if len(table.drop_duplicates(_PAIR)) > 2 else [curves]


def _require_links(table: pd.DataFrame) -> None:
    if not {*_SUMMARISED, "hypothesis"} <= set(getattr(table, "columns", ())) or table.empty:
        raise DataError("This needs one or more rows of the table that hg.ccm returns.")


def _findings(summary: pd.DataFrame) -> list[str]:
    if summary["p_value"].isna().all():
        return ["No surrogates were drawn, so no link was tested."]
    links = summary[summary["supported"]].sort_values("rho", ascending=False)
    findings = [
        f"There is evidence that {link.Index}: the history of {link.target} estimates "
        f"{link.source} with correlation {link.rho:.2f} (p = {link.p_value:.2g})."
        for link in links.head(_MOST_FINDINGS).itertuples()
    ]
    if len(summary) <= 2:
        others = summary.index[~summary["supported"]]
        return findings + [f"There is no clear evidence that {name}." for name in others]
    return [
        f"{len(links):,} of {len(summary):,} proposed links pass both tests at 5%. If none were "
        f"real, at most {0.05 * len(summary):.1f} would pass on average.",
        *findings,
    ]
