"""The content of a report, before it is laid out as text, HTML or files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Overview:
    """What printing a fit shows. Every string is plain text."""

    title: str
    findings: Sequence[str]
    """What was learnt, in sentences that need no statistics."""
    cautions: Sequence[str]
    """Why the fit may not be trusted, each with what to do. Empty if every check passed."""
    choices: Mapping[str, str]
    """The settings in force, with '(chosen automatically)' where the library picked one."""
    left_out: pd.DataFrame
    """Unused rows: reason, count, rows."""
    summary: pd.DataFrame
    details: pd.DataFrame | None = None
    """Findings that are too many for sentences, such as one for each of 20 arms."""

    def including(self, sections: Sequence["Section"]) -> "Overview":
        """This, and what the sections found."""
        findings = [section.finding for section in sections if section.finding]
        cautions = [section.caution for section in sections if section.caution]
        return replace(
            self, findings=[*self.findings, *findings], cautions=[*self.cautions, *cautions]
        )


@dataclass(frozen=True)
class Section:
    """One section of a report. The command also writes its table to `name`.csv."""

    name: str
    title: str
    caption: str
    table: pd.DataFrame | None = None
    figure: "Callable[[], Figure] | None" = None
    finding: str | None = None
    """A sentence for the report's opening that took too long to work out for the overview."""
    show_table: bool = True
    """False for a long table that belongs in its CSV file alone."""
    caution: str | None = None
    """Like `finding`, for a reason not to trust the fit, such as skill below a baseline's."""
