"""The report, and the short display for notebooks."""

from collections.abc import Mapping, Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from hiergp import __version__
from hiergp.parallel import core_count, parallel_map, using
from hiergp.report.cells import shown
from hiergp.report.content import Exhibit, Overview


def as_page(
    overview: Overview,
    exhibits: Sequence[Exhibit],
    recipes: Mapping[str, str],
    *,
    beside_tables: bool = False,
) -> str:
    """One HTML page that needs no other file. `recipes` are the ways to repeat the result.

    `beside_tables` says that each exhibit's table is also being written as CSV.
    """
    from hiergp.report.pictures import picture

    drawings = [exhibit.figure for exhibit in exhibits if exhibit.figure]
    with using(cores=core_count()):  # not worth the trip to a cluster
        pictures = iter(parallel_map(picture, drawings, "Drawing the report"))
    shown_here = [e for e in exhibits if e.figure or e.show_table or beside_tables]
    sections = [(exhibit, exhibit.figure and next(pictures)) for exhibit in shown_here]
    page = _templates().get_template("page.html")
    return page.render(
        overview=overview.including(exhibits),
        sections=sections,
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
