"""Draws from a posterior, or its mode alone, with what is known of their quality."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp._utils.records import Record
from hiergp.errors import SettingError, in_words
from hiergp.inference.arviz_import import import_arviz
from hiergp.inference.diagnostics import MAX_R_HAT, MIN_ESS, convergence

SUMMARY_COLUMNS = ["mean", "median", "sd", "mad", "q5", "q95", "r_hat", "ess_bulk", "ess_tail"]
_MAD_TO_SD = 1.4826


@dataclass(frozen=True, eq=False)
class Posterior(Record, tag="posterior"):
    names: tuple[str, ...]
    values: FloatArray
    """(chains, draws, parameters) in natural units, equally weighted. Unnamed ones come last."""
    method: Literal["metropolis", "nuts", "map"]
    """'map' is the mode alone."""
    diverging: BoolArray | None = None
    pareto_k: float | None = None
    """Of the Metropolis proposal, also where NUTS took over."""
    converged: bool = True
    """Whether the search for the mode ended at one."""
    diagnostics: dict[str, FloatArray] | None = None
    """R-hat and ESS, if the sampler has worked them out already."""
    surrogate_error: float | None = None
    """If the draws are from an approximation, the sd of its error in log density."""

    @classmethod
    def at_mode(cls, names: tuple[str, ...], values: FloatArray, converged: bool) -> "Posterior":
        return cls(names, values[None, None], "map", converged=converged)

    @property
    def draws(self) -> FloatArray:
        """(chains x draws, parameters)."""
        chains, draws, size = self.values.shape
        return self.values.reshape(chains * draws, size)

    def thinned(self, count: int) -> FloatArray:
        """At most `count` draws, evenly spaced through the chains."""
        total = len(self.draws)
        return self.draws[np.linspace(0, total - 1, min(count, total)).astype(int)]

    def summary(self) -> pd.DataFrame:
        """One row a parameter. A mode has no sd and no diagnostics."""
        return self._summary.copy()

    def description(self) -> str:
        if self.method == "map":
            return "posterior mode"
        size = f"{self.values.shape[0]} chains of {self.values.shape[1]:,} draws"
        if self.method == "metropolis":
            text = f"independence Metropolis, {size}, Pareto k {self.pareto_k:.2f}"
            if self.surrogate_error is not None:
                text += f", on an approximate log density (error {self.surrogate_error:.1g})"
            return text
        if self.pareto_k is None:
            return f"NUTS, {size}"
        return f"NUTS, {size}, after Metropolis failed"

    def cautions(self) -> list[str]:
        """Each failed check, with what to do."""
        if self.method == "map":
            unfinished = "The search for the mode did not converge. Try narrower priors."
            return [] if self.converged else [unfinished]
        table, found = self._summary, []
        if names := list(table.index[~(table["r_hat"] <= MAX_R_HAT)]):
            found.append(
                f"The chains disagree on {in_words(names)} (R-hat up to "
                f"{table['r_hat'].max():.3f}, above {MAX_R_HAT}). Ask for more draws; if it "
                "stays, simplify the model or narrow the priors."
            )
        ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
        if names := list(table.index[ess < MIN_ESS]):
            found.append(
                f"The effective sample size of {in_words(names)} is as low as {ess.min():.0f}, "
                f"below {MIN_ESS}, so intervals are imprecise. Ask for more draws."
            )
        if self.diverging is not None and self.diverging.any():
            found.append(
                f"{self.diverging.sum():,} of {self.diverging.size:,} draws diverged, so part of "
                "the posterior may be missed. Raise target_accept to 0.99, or narrow the priors."
            )
        return found

    def to_arviz(self) -> Any:
        """An `InferenceData` with ArviZ 0.x, a `DataTree` with later ones, where / becomes _."""
        if self.method == "map":
            raise SettingError("A mode has no draws to export. Fit with method='auto' or 'nuts'.")
        arviz = import_arviz()
        old = arviz.__version__.startswith("0.")
        variables: dict[str, FloatArray] = {}
        for index, name in enumerate(self.names):
            label = name if old else name.replace("/", "_")  # a DataTree reads "/" as a path
            while label != name and (label in self.names or label in variables):
                label += "_"
            variables[label] = self.values[..., index]
        groups: Any = {"posterior": variables}
        if self.diverging is not None:
            groups["sample_stats"] = {"diverging": self.diverging}
        return arviz.from_dict(**groups) if old else arviz.from_dict(groups)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        draws = self.draws[:, : len(self.names)]
        median = np.median(draws, axis=0)
        columns = {"mean": draws.mean(axis=0), "median": median}
        if self.method != "map":
            columns["sd"] = draws.std(axis=0, ddof=1)
            columns["mad"] = _MAD_TO_SD * np.median(np.abs(draws - median), axis=0)
            columns["q5"], columns["q95"] = np.quantile(draws, [0.05, 0.95], axis=0)
            columns |= self.diagnostics or convergence(self.values[..., : len(self.names)])
        index = pd.Index(self.names, name="parameter")
        return pd.DataFrame(columns, index=index).reindex(columns=SUMMARY_COLUMNS)
