"""A fitted MDR S-map: the screening and the views, beside all that an S-map answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from hiergp.edm.smap.results import NeighbourFit
from hiergp.report.content import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class MDRFit(NeighbourFit, tag="mdr_fit"):
    def screening(self) -> pd.DataFrame:
        """Whether each `source` drives each `target`, and so may enter its views.

        A source is `accepted` if its cross-map skill `rho` is above `threshold`, and rises with the
        library's size (`p_trend` below 0.05). Every source is a predictor either way.
        """
        parts = [
            pd.DataFrame(
                {"target": one_step.target, "source": self.model.sources}
                | one_step.method.screening
            )
            for one_step in self.one_steps
        ]
        return pd.concat(parts, ignore_index=True)

    def views(self) -> pd.DataFrame:
        """Each target's views, best first: the lags, Simplex skill `rho`, and `weight`."""
        parts = []
        for one_step in self.one_steps:
            method = one_step.method
            views = [
                ", ".join(one_step.lags[place].name for place in view) for view in method.views
            ]
            columns = {"target": one_step.target, "rank": range(1, len(views) + 1), "view": views}
            parts.append(pd.DataFrame(columns | {"rho": method.skill, "weight": method.shares}))
        return pd.concat(parts, ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """As for other S-maps, with the number of accepted `drivers`."""
        drivers = [int(one_step.method.screening["accepted"].sum()) for one_step in self.one_steps]
        return super().summary().assign(drivers=drivers)

    def choices(self) -> dict[str, str]:
        model = self.model
        views = f"the best {min(model.keep, model.views):,} of {model.views:,} drawn"
        final = "adaptive elastic net" if model.adaptive else "elastic net"
        return super().choices() | {"views": views, "final fit": final}

    def figures(self) -> dict[str, Callable[..., "Figure"]]:
        return super().figures() | {"screening": self._plot_screening}

    def sections(self) -> Iterator[Section]:
        yield from super().sections()
        yield Section(
            "screening",
            "Which variables enter the views",
            "Cross-map skill. A frame marks an accepted driver. The screen is lenient, and shared "
            "seasons pass it: for evidence of cause, use the tests of ccm.",
            table=self.screening(),
            figure=self._plot_screening,
            show_table=False,
        )
        caption = "The sets of lags in which each response measures how alike two states are."
        yield Section("views", "Views", caption, table=self.views(), show_table=False)

    def _plot_screening(self, ax: Any = None) -> "Figure":
        from hiergp.plots.smap import cross_map_matrix

        table = self.screening()
        return cross_map_matrix(table, table["accepted"], ax)
