"""The table from `ccm` as verdicts, a figure and a report."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from hiergp._utils.atomic import PathName, require_not_a_table, write_file
from hiergp.data.table import Table
from hiergp.errors import DataError, in_words, require_between, require_choice
from hiergp.report.content import Overview, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAIR = ["source", "target"]
_TESTS = ["p_value", "p_convergence"]
_TIMING = ["rho_after", "rho_before", "rho_same_step", "timely"]
_SUMMARISED = [*_PAIR, "E", "library_size", "rho", *_TIMING, *_TESTS]
_MOST_FINDINGS = 8


def ccm_summary(table: pd.DataFrame, significance: float = 0.05) -> pd.DataFrame:
    """A row for each pair, at its largest library. `supported` is timely and passes both tests."""
    require_between("significance", significance, 0, 1)
    _require_links(table)
    largest = table.groupby("hypothesis", sort=False)["library_size"].transform("max")
    pairs = table[table["library_size"] == largest].set_index("hypothesis")
    passed = pairs[_TESTS].le(significance).all(axis=1)
    return pairs[_SUMMARISED].assign(supported=passed & pairs["timely"])


def ccm_plot(table: pd.DataFrame, kind: str = "convergence", ax: Any = None) -> "Figure":
    """'convergence': skill against library size for the strongest pairs. 'matrix': every pair."""
    from hiergp.plots.smap import convergence, cross_map_matrix

    require_choice("kind", kind, ("convergence", "matrix"))
    summary = ccm_summary(table)
    if kind == "convergence":
        return convergence(table, ax)
    summary = _best_of_each_pair(summary)
    return cross_map_matrix(summary.assign(rho=summary["rho_after"]), summary["supported"], ax)


def ccm_report(table: pd.DataFrame, path: PathName = "report.html") -> Path:
    """Write one self-contained HTML page about the pairs, and return its path."""
    from hiergp.report.html import as_page

    require_not_a_table(path, ".html")
    page = as_page(ccm_overview(table), ccm_sections(table), {})
    return write_file(path, lambda file: file.write_text(page, encoding="utf-8"))


def ccm_overview(table: pd.DataFrame, data: Table | None = None) -> Overview:
    """The findings in `table`; given the `data`, also where its blanks are."""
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
    findings = _findings(_best_of_each_pair(summary))
    return Overview(title, findings, cautions, choices, _unused(table, data), shown)


def ccm_sections(table: pd.DataFrame) -> list[Section]:
    curves = Section(
        "ccm",
        "Skill against library size",
        "If a variable drives another, the other's lags estimate it, and better as the library "
        "grows. Bands show the spread among random libraries. A star is the skill of the effect's "
        "later values, on which the verdict rests: with a delay, the curve can favour the wrong "
        "direction.",
        table=table,
        figure=partial(ccm_plot, table),
        show_table=False,
    )
    matrix = Section(
        "pairs",
        "Every pair",
        "The skill of the effect's later values. A frame marks a supported link.",
        figure=partial(ccm_plot, table, "matrix"),
    )
    return [curves, matrix] if len(table.drop_duplicates(_PAIR)) > 2 else [curves]


def _require_links(table: pd.DataFrame) -> None:
    needed = {*_SUMMARISED, "hypothesis", "rows", "left_out"}
    if not needed <= set(getattr(table, "columns", ())) or table.empty:
        raise DataError("This needs one or more rows of the table that hg.ccm returns.")


def _best_of_each_pair(summary: pd.DataFrame) -> pd.DataFrame:
    """A pair may have been tried at several lags."""
    return summary[summary.groupby(_PAIR)["rho_after"].rank("first", ascending=False) == 1]


def _unused(table: pd.DataFrame, data: Table | None) -> pd.DataFrame:
    """The rows that are in no library. Each effect has its own lags, and so its own count."""
    entries = []
    alike = table[table["left_out"] > 0].groupby(["target", "E", "rows", "left_out"], sort=False)
    for (target, E, used, count), links in alike:
        sources = list(links["source"].unique())
        reason = f"{' or '.join(sources)} is missing, or one of the {E} lags of {target} is"
        notes = [f"{used:,} of {used + count:,} used"]
        if data is not None:
            blanks = data.frame[[*sources, target]].isna()
            notes += [
                f"{name} is blank in {data.where(rows.to_numpy())}"
                for name, rows in blanks.loc[:, blanks.any()].items()
            ]
        entries.append((reason, count, "; ".join(notes)))
    return pd.DataFrame(entries, columns=["reason", "count", "rows"])


def _findings(summary: pd.DataFrame) -> list[str]:
    if summary["p_value"].isna().all():
        return ["No surrogates were drawn, so no link was tested."]
    ranked = summary.sort_values(["supported", "rho_after"], ascending=False)
    if len(summary) <= 2:
        return [_verdict(link) for link in ranked.itertuples()]
    links = ranked[ranked["supported"]]
    untimely = ranked[ranked[_TESTS].le(0.05).all(axis=1) & ~ranked["timely"]]
    doubt = (
        "These pass both tests, but their timing cannot tell them from the reverse: "
        f"{in_words(list(untimely.index), most=_MOST_FINDINGS)}. Links that act within a step, or "
        "both ways in a smooth cycle, look like this."
    )
    return [
        f"{len(links):,} of {len(summary):,} proposed links are timely and pass both tests at 5%. "
        f"If none were real, at most {0.05 * len(summary):.1f} would pass on average.",
        *map(_verdict, links.head(_MOST_FINDINGS).itertuples()),
        *[doubt] * bool(len(untimely)),
    ]


def _verdict(link: Any) -> str:
    claim = f"{link.source} drives {link.target}"
    if link.supported:
        return (
            f"There is evidence that {claim}: later values of {link.target} estimate "
            f"{link.source} with correlation {link.rho_after:.2f} (p = {link.p_value:.2g})."
        )
    if max(link.p_value, link.p_convergence) > 0.05:
        return f"There is no clear evidence that {claim}."
    return (
        f"There is no clear evidence that {claim}. The two seem linked, but a cause shows best in "
        f"what follows it, and later values of {link.target} estimate {link.source} with "
        f"correlation {link.rho_after:.2f}, against {link.rho_before:.2f} for earlier ones and "
        f"{abs(link.rho_same_step):.2f} at the same step."
    )
