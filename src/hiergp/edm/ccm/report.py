"""The table from `ccm` as findings, sections and an HTML report."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from hiergp._utils.atomic import PathName, require_not_a_table, write_file
from hiergp.data.table import Table
from hiergp.edm.ccm.plotting import ccm_plot
from hiergp.edm.ccm.results import P_VALUES, PAIR, best_of_each_pair, ccm_summary
from hiergp.errors import in_words
from hiergp.report.content import Overview, Section

_MOST_FINDINGS = 8


def ccm_report(table: pd.DataFrame, path: PathName = "report.html") -> Path:
    """Write the findings, figures and tables of `ccm` as one self-contained HTML page.

    Parameters
    ----------
    table : DataFrame
        The result of `ccm`, some of its rows, or several results joined by ``pd.concat``.
    path : str or Path, default "report.html"
        The file to write.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> import hiergp as hg
    >>> chain = hg.simulate.hastings_powell(200)
    >>> links = hg.ccm(chain, ["X", "Y"], time="time", E=3, samples=10, surrogates=19, seed=1)
    >>> hg.ccm_report(links, "links.html").name
    'links.html'
    """
    from hiergp.report.html import as_page

    require_not_a_table(path, ".html")
    page = as_page(overview(table), sections(table), {})
    return write_file(path, lambda file: file.write_text(page, encoding="utf-8"))


def overview(table: pd.DataFrame, data: Table | None = None) -> Overview:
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
    shown = summary.drop(columns=PAIR)
    title = f"Cross mapping of {in_words(names)}"
    findings = _findings(best_of_each_pair(summary))
    return Overview(title, findings, cautions, choices, _left_out(table, data), shown)


def sections(table: pd.DataFrame) -> list[Section]:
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
    return [curves, matrix] if len(table.drop_duplicates(PAIR)) > 2 else [curves]


def _left_out(table: pd.DataFrame, data: Table | None) -> pd.DataFrame:
    """The rows that are in no library. Each effect has its own lags, and so its own count."""
    entries = []
    by_library = table[table["left_out"] > 0].groupby(
        ["target", "E", "rows", "left_out"], sort=False
    )
    for (target, E, used, count), links in by_library:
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
    untimely = ranked[ranked[P_VALUES].le(0.05).all(axis=1) & ~ranked["timely"]]
    findings = [
        f"{len(links):,} of {len(summary):,} proposed links are timely and pass both tests at 5%. "
        f"If none were real, at most {0.05 * len(summary):.1f} would pass on average.",
        *map(_verdict, links.head(_MOST_FINDINGS).itertuples()),
    ]
    if len(untimely):
        findings.append(
            "These pass both tests, but their timing cannot tell them from the reverse: "
            f"{in_words(list(untimely.index), most=_MOST_FINDINGS)}. Links that act within a step, "
            "or both ways in a smooth cycle, look like this."
        )
    return findings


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
