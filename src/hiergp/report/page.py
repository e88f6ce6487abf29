"""The report, and the short display for notebooks."""

from collections.abc import Mapping, Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from hiergp import __version__
from hiergp.progress import track
from hiergp.report.cells import shown
from hiergp.report.content import Exhibit, Overview


def as_page(overview: Overview, exhibits: Sequence[Exhibit], recipes: Mapping[str, str]) -> str:
    """One HTML page that needs no other file. `recipes` are the ways to repeat the result."""
    from hiergp.report.pictures import picture

    pictures = []
    with track("Drawing the report", len(exhibits)) as advance:
        for exhibit in exhibits:
            pictures.append(exhibit.figure and picture(exhibit.figure))
            advance()
    return (
        _templates()
        .get_template("page.html")
        .render(
            overview=overview,
            findings=overview.with_findings(exhibits).findings,
            sections=list(zip(exhibits, pictures, strict=True)),
            recipes=recipes,
            version=__version__,
        )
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
