"""A command's input and output. Each field is an option of every command that takes the class."""

import shlex
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hiergp._utils.atomic import Writer, require_folder, require_replaceable, write_folder
from hiergp.cli import options
from hiergp.report.escaping import printable

if TYPE_CHECKING:
    from hiergp.base import Fit
    from hiergp.io.tables.origin import SheetLayout
    from hiergp.report.content import Overview, Section

_ALWAYS_WRITTEN = ("summary.csv", "predictions.csv", "report.html", "fit.hiergp")


@dataclass(kw_only=True)
class Input:
    """The table, and how to read it."""

    file: options.File
    sheet: options.Sheet = None
    cells: options.Cells = None
    dates: options.Dates = None
    decimal: options.Decimal = None
    missing: options.Missing = None
    real: options.Real = None
    wide: options.Wide = False
    headings: options.Headings = None
    pick: options.Pick = None
    drop: options.Drop = None
    encoding: options.Encoding = None
    inputs: list[Path] = field(default_factory=list, init=False)
    layouts: list["SheetLayout"] = field(default_factory=list, init=False)
    printed_cautions: list[str] = field(default_factory=list, init=False)

    def read(self, other: Path | None = None) -> Any:
        """FILE, or another table spelt the same way, as `.fit` and `.predict` take it."""
        from hiergp.io.tables.reading import TableFile

        self.inputs.append(other or self.file)
        file = TableFile(
            other or self.file,
            dates=self.dates,
            decimal=self.decimal,
            missing=tuple(self.missing or ()),
            real=tuple(self.real or ()),
            encoding=self.encoding,
        )
        if other:
            return file
        return replace(
            file,
            sheet=self.sheet,
            cells=self.cells,
            wide=self.wide,
            headings=self.headings,
            pick=tuple(self.pick or ()),
            drop=tuple(self.drop or ()),
            on_read=self.layouts.append,
        )

    def running(self) -> AbstractContextManager[object]:
        """What surrounds the command's work."""
        return nullcontext()


@dataclass(kw_only=True)
class Job(Input):
    """A command that fills a folder with results."""

    out: options.Out
    figures: options.Figures = None
    cores: options.Cores = None
    scheduler: options.Scheduler = None

    def running(self) -> AbstractContextManager[object]:
        from hiergp.parallel import using

        require_folder(self.out)
        for name in _ALWAYS_WRITTEN:
            require_replaceable(self.out / name, [self.file])
        return using(self.cores, scheduler=self.scheduler)

    def finish(
        self,
        fit: "Fit",
        extra: Iterable["Section"] = (),
        files: Mapping[str, Writer] | None = None,
        figure_options: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """Write and print the results of `fit`. An extra section replaces the fit's namesake.

        `figure_options` has further options for the figures of the sections that it names.
        """
        from hiergp import base
        from hiergp.report.csv import write_csv

        sections = {section.name: section for section in [*base.sections(fit), *extra]}
        for name, given in (figure_options or {}).items():
            if (section := sections.get(name)) and section.figure:
                sections[name] = replace(section, figure=partial(section.figure, **given))
        own: dict[str, Writer] = {
            "predictions.csv": partial(write_csv, fit.fitted()),
            "fit.hiergp": fit.save,
        }
        self.publish(
            base.overview(fit),
            sections.values(),
            {**own, **(files or {})},
            {"Python": base.python_source(fit)},
        )

    def publish(
        self,
        overview: "Overview",
        sections: Iterable["Section"],
        files: Mapping[str, Writer] | None = None,
        commands: Mapping[str, str] | None = None,
    ) -> None:
        """Write summary.csv, report.html, each section's table and `files`; print the overview."""
        from hiergp.report.csv import write_csv
        from hiergp.report.html import as_page
        from hiergp.report.images import save_figure
        from hiergp.report.text import as_text

        sections = list(sections)
        if self.wide and self.layouts:
            choices = {"sheet": self.layouts[-1].description, **overview.choices}
            overview = replace(overview, choices=choices)
        command = shlex.join(["hiergp", *sys.argv[1:]])
        page = as_page(
            overview, sections, {"Command": command, **(commands or {})}, beside_tables=True
        )
        writers: dict[str, Writer] = {
            "report.html": lambda file: file.write_text(page, "utf-8", errors="replace"),
            "summary.csv": partial(write_csv, overview.summary),
            **(files or {}),
            **{
                f"{section.name}.csv": partial(write_csv, section.table)
                for section in sections
                if section.table is not None
            },
        }
        for section in sections:
            if self.figures and section.figure:
                writers[f"{section.name}.{self.figures}"] = partial(save_figure, section.figure)
        renamed = write_folder(self.out, writers, self.inputs)
        complete = overview.including(sections)
        self.printed_cautions += complete.cautions
        print(as_text(complete), end="\n\n")
        print(printable(f"Wrote to {self.out}: {', '.join(writers)}"))
        for old, new in renamed.items():
            print(printable(f"Your own {old} was in the way, and is now {new}."))
