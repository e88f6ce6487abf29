"""The report, and the short display for notebooks."""

from collections.abc import Mapping, Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from hiergp import __version__
from hiergp._utils.blas import one_blas_thread
from hiergp._utils.progress import track
from hiergp.report.content import Overview, Section
from hiergp.report.tables import format_table


def as_page(
    overview: Overview,
    sections: Sequence[Section],
    commands: Mapping[str, str],
    *,
    beside_tables: bool = False,
) -> str:
    """One HTML page that needs no other file. `commands` are the ways to repeat the result.

    `beside_tables` says that each section's table is also being written as CSV.
    """
    from hiergp.report.images import render_image

    visible = [s for s in sections if s.figure or s.show_table or beside_tables]
    illustrated = []
    # In turn: a worker would take longer to load matplotlib than to draw.
    with track("Drawing the report", len(visible)) as advance, one_blas_thread():
        for section in visible:
            illustrated.append((section, section.figure and render_image(section.figure)))
            advance()
    page = _templates().get_template("page.html")
    return page.render(
        overview=overview.including(sections),
        sections=illustrated,
        commands=commands,
        beside_tables=beside_tables,
        version=__version__,
    )


def as_fragment(overview: Overview) -> str:
    return _templates().get_template("fragment.html").render(overview=overview)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("hiergp.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["format_table"] = format_table
    return templates
