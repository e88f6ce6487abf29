"""The table from `ccm` as findings, sections and an HTML report."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from hiergp._utils.atomic import PathName, require_not_a_table, write_file
from hiergp.data.table import Table
from hiergp.edm.ccm.plotting import ccm_plot
from hiergp.edm.ccm.results import PAIR, best_of_each_pair, ccm_summary
from hiergp.edm.smap.report import FEW_ROWS
from hiergp.errors import in_words
from hiergp.report.content import Overview, Section

_MOST_FINDINGS = 8  # the table has the rest
_SIGNIFICANCE = 0.05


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
    if "time step" in table.attrs:
        choices["time step"] = table.attrs["time step"]
    cautions = list(table["caution"].dropna().unique()) if "caution" in table else []
    if summary["library_size"].max() < FEW_ROWS:
        cautions.append(
            f"The largest library has fewer than {FEW_ROWS} rows, too few to show most real links. "
            "Add rows, or similar series as groups."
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
    entries = [] if data is None else list(data.layout.left_out)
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
    skilled = ranked[ranked["p_value"] <= _SIGNIFICANCE]
    flat = skilled[skilled["p_convergence"] > _SIGNIFICANCE]
    untimely = skilled.drop(index=[*flat.index, *links.index])
    findings = [
        f"{len(links):,} of {len(summary):,} proposed links are timely and pass both tests at 5%. "
        f"If none were real, at most {_SIGNIFICANCE * len(summary):.1f} would pass on average.",
        *map(_verdict, links.head(_MOST_FINDINGS).itertuples()),
    ]
    if len(unskilled := ranked.drop(index=skilled.index)):
        findings.append(f"These fail the surrogate test: {_listed(unskilled)}.")
    if len(flat):
        findings.append(
            "These fail the convergence test, as their skill does not clearly rise with the "
            f"library's size: {_listed(flat)}."
        )
    if len(untimely):
        findings.append(
            "These fail only the timing test, which cannot tell them from the reverse: "
            f"{_listed(untimely)}. Links that act within a step, or both ways in a smooth cycle, "
            "look like this."
        )
    return findings


def _listed(links: pd.DataFrame) -> str:
    return in_words(list(links.index), most=_MOST_FINDINGS)


def _verdict(link: Any) -> str:
    claim = f"{link.source} drives {link.target}"
    if link.supported:
        return f"There is evidence that {claim}: {_skill(link)} (p = {link.p_value:.2g})."
    return f"There is no clear evidence that {claim}. {_failed_test(link)}"


def _skill(link: Any) -> str:
    estimate = f"later values of {link.target} estimate {link.source}"
    return f"{estimate} with correlation {link.rho_after:.2f}"


def _failed_test(link: Any) -> str:
    skill = _skill(link)
    if link.p_value > _SIGNIFICANCE:
        return (
            f"It fails the surrogate test: {skill}, not clearly better than they estimate "
            f"unrelated series of the same kind (p = {link.p_value:.2g})."
        )
    converges = link.p_convergence <= _SIGNIFICANCE
    convergence = (
        f"the skill does not clearly rise with the library's size (p = {link.p_convergence:.2g})"
    )
    if link.timely:
        return (
            f"It fails the convergence test: {skill} (p = {link.p_value:.2g}), but {convergence}."
        )
    timing = (
        "The two seem linked, but it fails the timing test: a cause shows best in what follows it, "
        f"and {skill}, against {link.rho_before:.2f} for earlier ones and "
        f"{abs(link.rho_same_step):.2f} at the same step."
    )
    return timing if converges else f"{timing} It fails the convergence test too: {convergence}."
