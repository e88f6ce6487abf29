"""The overview and report of a fishery whose index is taken as exact."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from hiergp.edm.fishery.model_choice import exact_index_setting
from hiergp.edm.fishery.results import FisheryFit, catchability_caution
from hiergp.edm.gpedm import report as gpedm_report
from hiergp.edm.report import edm_overview
from hiergp.errors import DataError, in_words
from hiergp.report.content import Overview, Section

_MAX_STOCKS_DESCRIBED = 4


def overview(fit: FisheryFit) -> Overview:
    findings = gpedm_report.findings(fit)
    return edm_overview(fit, "Fisheries GP-EDM", findings, cautions(fit), _choices(fit))


def sections(fit: FisheryFit) -> Iterator[Section]:
    yield from gpedm_report.sections(fit)
    if catchability_caution(fit):
        return
    finding = caution = None
    try:
        finding = _yield_finding(fit)
    except DataError as error:
        caution = str(error)
    total = " of all stocks together" if len(fit._panel_index.groups) > 1 else ""
    yield Section(
        "yields",
        "Sustainable yield",
        f"The catch{total} after 40 to 50 steps at each harvest rate: the median and 95% of "
        "simulated futures. Rates beyond those in the data are extrapolations. The index is taken "
        "as exact, so any error in it makes the best rate look too high.",
        table=fit._default_yields,
        figure=partial(fit.plot, "yields"),
        finding=finding,
        caution=caution,
        show_table=False,
    )


def cautions(fit: FisheryFit) -> list[str]:
    found = gpedm_report.cautions(fit)
    if caution := catchability_caution(fit):
        found.append(caution)
    return found


def harvest_section(fit: FisheryFit, rate: float, steps: int, seed: int | None) -> Section:
    table = fit.harvest(rate, steps, seed=seed)
    caption = f"The index and the catch if {rate:.0%} of the stock is caught each step."
    figure = partial(fit.plot, "forecast", table=table)
    return Section("harvest", "The harvest scenario", caption, table, figure, show_table=False)


def rounded(catch: float) -> str:
    """To three digits."""
    return f"{float(f'{catch:.3g}'):,.12g}"


def _choices(fit: FisheryFit) -> dict[str, str]:
    values = [f"{value:.4g}" for value in fit._escapement.catchability]
    if len(values) > 1:
        values = [f"{v} in {n}" for v, n in zip(values, fit._panel_index.groups.names, strict=True)]
    return gpedm_report.choices(fit) | {
        "observation error": f"left out, because of {exact_index_setting(fit.model, fit._options)}",
        "catchability": in_words(values, most=12),
    }


def _yield_finding(fit: FisheryFit) -> str:
    def described(best: pd.Series) -> str:
        return f"{rounded(best['median'])} a step at a harvest rate of {best['harvest_rate']:.0%}"

    names, total = fit._panel_index.groups.names, described(fit.msy())
    if len(names) == 1:
        return f"The largest sustainable catch is about {total}."
    each = [f"{described(fit.msy(group=name))} in {name}" for name in names[:_MAX_STOCKS_DESCRIBED]]
    return (
        f"The largest sustainable catch is about {in_words(each)}. With one rate for "
        f"every stock, their total is {total}."
    )
