"""The overview and report of a fitted MDR S-map."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from hiergp.edm.mdr.results import MDRFit
from hiergp.edm.smap import report as smap_report
from hiergp.report.content import Overview, Section


def overview(fit: MDRFit) -> Overview:
    model, shared = fit.model, smap_report.overview(fit)
    views = f"the best {min(model.keep, model.views):,} of {model.views:,} drawn"
    final = "adaptive elastic net" if model.adaptive else "elastic net"
    return replace(shared, choices={**shared.choices, "views": views, "final fit": final})


def sections(fit: MDRFit) -> Iterator[Section]:
    yield from smap_report.sections(fit)
    yield Section(
        "screening",
        "Which variables enter the views",
        "Cross-map skill. A frame marks an accepted driver. The screen is lenient, and shared "
        "seasons pass it: for evidence of cause, use the tests of ccm.",
        table=fit.screening(),
        figure=partial(fit.plot, "screening"),
        show_table=False,
    )
    caption = "The sets of lags in which each response measures how alike two states are."
    yield Section("views", "Views", caption, table=fit.views(), show_table=False)
