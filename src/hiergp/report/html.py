"""The report, and the short display for notebooks."""

from collections.abc import Mapping, Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from hiergp import __version__
from hiergp.parallel import core_count, parallel_map, using
from hiergp.report.cells import shown
from hiergp.report.content import Overview, Section


def as_page(
    overview: Overview,
    sections: Sequence[Section],
    recipes: Mapping[str, str],
    *,
    beside_tables: bool = False,
) -> str:
    """One HTML page that needs no other file. `recipes` are the ways to repeat the result.

    `beside_tables` says that each section's table is also being written as CSV.
    """
    from hiergp.report.pictures import picture

    drawings = [section.figure for section in sections if section.figure]
    with using(cores=core_count()):  # not worth the trip to a cluster
        pictures = iter(parallel_map(picture, drawings, "Drawing the report"))
    shown_here = [s for s in sections if s.figure or s.show_table or beside_tables]
    drawn = [(section, section.figure and next(pictures)) for section in shown_here]
    page = _templates().get_template("page.html")
    return page.render(
        overview=overview.including(sections),
        sections=drawn,
        recipes=recipes,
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
    templates.globals["shown"] = shown
    return templates
