"""A fitted MDR S-map: the screening and the views, beside all that an S-map answers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from hiergp.edm.smap.results import NeighbourFit

if TYPE_CHECKING:
    from hiergp.edm.mdr.model import MDRSMap


@dataclass(frozen=True, eq=False, repr=False)
class MDRFit(NeighbourFit, tag="mdr_fit"):
    """A fitted MDR S-map. It has all the methods of a fitted S-map.

    Attributes
    ----------
    model : MDRSMap
        The specification that was fitted.
    """

    model: "MDRSMap"

    def screening(self) -> pd.DataFrame:
        """Tabulate whether each source drives each target, and so may enter its views.

        Every source is a predictor either way.

        Returns
        -------
        pandas.DataFrame
            A row for each `target` and `source`. It is `accepted` if its cross-map skill `rho` is
            above `threshold`, and rises with the library's size (`p_trend` below 0.05).
        """
        parts = [
            pd.DataFrame(
                {"target": step_model.target, "source": self.model._sources}
                | step_model.method.screening
            )
            for step_model in self._step_models
        ]
        return pd.concat(parts, ignore_index=True)

    def views(self) -> pd.DataFrame:
        """Tabulate each target's views, best first.

        Returns
        -------
        pandas.DataFrame
            `target`, `rank`, the lags as `view`, their Simplex skill `rho`, and `weight`.
        """
        parts = []
        for step_model in self._step_models:
            method = step_model.method
            views = [
                ", ".join(step_model.lags[position].name for position in view)
                for view in method.views
            ]
            columns = {"target": step_model.target, "rank": range(1, len(views) + 1), "view": views}
            parts.append(pd.DataFrame(columns | {"rho": method.skill, "weight": method.shares}))
        return pd.concat(parts, ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """Tabulate each response's settings and leave-one-out skill.

        Returns
        -------
        pandas.DataFrame
            As for other S-maps, with the number of accepted `drivers`.
        """
        drivers = [
            int(step_model.method.screening["accepted"].sum()) for step_model in self._step_models
        ]
        return super().summary().assign(drivers=drivers)
