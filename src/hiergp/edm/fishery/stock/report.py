"""The overview and report of a fishery under the state-space model."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from hiergp.data.table import with_keys
from hiergp.edm.fishery.report import rounded
from hiergp.edm.fishery.stock.dynamics import FilteredStock
from hiergp.edm.fishery.stock.results import (
    MAX_RISK,
    StockFit,
    latest_status,
    msy_ratio,
    refusal,
    stock_name,
    stock_yields,
)
from hiergp.edm.fishery.stock.training import MAX_STEPS_SAMPLED
from hiergp.edm.gpedm.report import states_section
from hiergp.edm.report import edm_overview, fit_section, skill_sections
from hiergp.errors import DataError, in_words
from hiergp.report.content import Overview, Section

_MAX_STOCKS_DESCRIBED = 6  # the table has them all
_WIDE_MSY_RATIO = 5.0  # informative histories give about 2


def overview(fit: StockFit) -> Overview:
    findings = [
        text for own in fit._filtered[:_MAX_STOCKS_DESCRIBED] for text in _findings(fit, own)
    ]
    return edm_overview(fit, "Fisheries GP-EDM", findings, cautions(fit), _choices(fit))


def sections(fit: StockFit) -> Iterator[Section]:
    if (table := _msy_table(fit)) is not None:
        yield Section(
            "msy",
            "Maximum sustainable yield",
            "The largest catch that can be taken step after step, with its 95% interval. The "
            f"harvest rate gives the highest median catch at a risk of at most {MAX_RISK:.0%} that "
            "the stock cannot replace itself. The last column is the index of a stock that gives "
            "MSY.",
            table,
        )
    status = fit.status()
    yield Section(
        "kobe",
        "Kobe plot",
        "The stock and its harvest rate, each over its value at MSY. The line joins the medians "
        "through time, and the small dots are plausible values for the latest catch.",
        figure=partial(fit.plot, "kobe"),
    )
    yield Section(
        "status",
        "Status through time",
        "B/Bmsy below 1 is a stock that is too small to give MSY. F/Fmsy above 1 is overfishing. "
        "Bands are 95% intervals.",
        status,
        partial(fit.plot, "status", table=status),
        show_table=False,
    )
    yield Section(
        "yields",
        "Sustainable yield",
        "The long-run catch if that share of the stock is caught each step: "
        "the median and its 95% interval. The dotted line "
        "is the advised rate. Rates beyond those in the data are extrapolations.",
        _yields_table(fit),
        partial(fit.plot, "yields"),
        show_table=False,
    )
    yield states_section(fit)
    yield from skill_sections(fit)
    yield fit_section(fit)
    yield Section(
        "conditionals",
        "Growth from the escapement",
        "The next index after each escapement, which is what the catch leaves of the index. The "
        "bands leave out the noise.",
        figure=partial(fit.plot, "conditional", predictors="escapement_1"),
    )
    jacobian = fit.jacobian()
    first = f" in {stock_name(fit, fit._filtered[0].code)}" if fit.model.group else ""
    yield Section(
        "jacobian",
        "Interaction strengths",
        f"The change in the next index for a change in each lag{first}, with 95% intervals.",
        jacobian,
        partial(fit.plot, "jacobian", table=jacobian),
        show_table=False,
    )


def cautions(fit: StockFit) -> list[str]:
    refused = {code: refusal(fit, code) for code in range(len(fit._step_model.stocks))}
    found = [reason for reason in refused.values() if reason][:_MAX_STOCKS_DESCRIBED]
    spans = {code: msy_ratio(stock) for code, stock in fit._stocks.items() if not refused[code]}
    if wide := [
        f"{stock_name(fit, c)} ({x:.0f}-fold)" for c, x in spans.items() if x > _WIDE_MSY_RATIO
    ]:
        found.append(
            f"MSY has a wide interval for {in_words(wide)}, so its median leans on the priors. It "
            "narrows with a harvest rate that has both risen and fallen, a known catchability, or "
            "priors on growth_rate and depletion."
        )
    if stuck := [stock_name(fit, code) for code, x in fit._stocks.items() if not x.converged]:
        found.append(
            f"The draws for {in_words(stuck)} did not mix, so intervals may be too narrow. Ask for "
            "more draws, or narrow the priors."
        )
    return found


def _msy_table(fit: StockFit) -> pd.DataFrame | None:
    groups, rows = fit._panel_index.groups, {}
    for code in fit._stocks:
        try:
            rows[code] = fit.msy(group=groups.names[code] if groups.columns else None)
        except DataError:  # the cautions give the reason
            continue
    if not rows:
        return None
    columns = pd.DataFrame(list(rows.values())).to_dict("list")
    return with_keys(groups.keys(np.array(list(rows))), {str(k): v for k, v in columns.items()})


def _yields_table(fit: StockFit) -> pd.DataFrame:
    table = pd.concat({code: stock_yields(fit, code) for code in fit._stocks})
    keys = fit._panel_index.groups.keys(table.index.get_level_values(0).to_numpy())
    return with_keys(keys, {str(name): own.to_numpy() for name, own in table.items()})


def _findings(fit: StockFit, own: FilteredStock) -> Iterator[str]:
    groups, name = fit._panel_index.groups, stock_name(fit, own.code)
    try:
        msy = fit.msy(group=name if groups.columns else None)
    except DataError:
        return
    of, rate = f" of {name}" if groups.columns else "", float(f"{100 * msy['harvest_rate']:.2g}")
    yield (
        f"The largest sustainable catch{of} is about {rounded(msy['median'])} a step (95% interval "
        f"{rounded(msy['lower'])} to {rounded(msy['upper'])}). The advised harvest rate is "
        f"{rate:g}%."
    )
    time, biomass, harvest = latest_status(fit, own)
    yield (
        f"When last seen ({fit._panel_index.axis.name} {time}), {name} was at "
        f"{np.median(biomass):.2f} times Bmsy and was fished at {np.median(harvest):.2f} times "
        f"Fmsy. The probability is {np.mean(biomass < 1):.0%} that it was below Bmsy, and "
        f"{np.mean(harvest > 1):.0%} that it was fished above Fmsy."
    )


def _choices(fit: StockFit) -> dict[str, str]:
    model, names = fit.model, fit._step_model.inputs.names
    draws = len(next(iter(fit._stocks.values())).theta)
    method = f"state-space model, {draws:,} draws by sequential Monte Carlo"
    if any(len(own.rows.step) > MAX_STEPS_SAMPLED for own in fit._filtered):
        method += f" from {MAX_STEPS_SAMPLED} steps of each stock"
    values = fit.catchability
    if isinstance(values, pd.Series):
        catchability = in_words([f"{q:.4g} in {name}" for name, q in values.items()], most=12)
    else:
        catchability = f"{values:.4g}"
    return {
        "predictors": in_words(names, most=12)
        + (" (chosen automatically)" if model._chooses_E else ""),
        "observation error": "estimated" if model.observation_noise == "auto" else "known",
        "method": method,
        "catchability": catchability,
    }
