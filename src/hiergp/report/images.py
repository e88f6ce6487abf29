"""Figures as images: in a page, or in files of their own."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from hiergp.plots.base import offscreen

_MAX_VECTOR_POINTS = 5000  # past this, a bitmap is smaller and quicker to show
_PIXELS_PER_INCH = 110  # a figure's text is then about as large as the page's
# Text stays editable text, which a browser draws in any script. With a fixed salt and no dates,
# equal figures are equal files.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "hiergp", "pdf.fonttype": 42}
_NO_METADATA = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
    "png": {},
}
_DRAWING = threading.RLock()  # matplotlib's settings are shared by all threads


class Image(NamedTuple):
    data_url: str
    width: int
    height: int


def render_image(draw: Callable[[], Figure]) -> Image:
    svg = io.BytesIO()
    with _report_style():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = _laid_out(draw())
        figure.savefig(svg, format="svg", dpi=150, metadata=_NO_METADATA["svg"])
    width, height = (round(inches * _PIXELS_PER_INCH) for inches in figure.get_size_inches())
    data_url = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Image(data_url, width, height)


def save_figure(draw: Callable[[], Figure], path: Path) -> None:
    """Write a figure as PDF, SVG or PNG, by the suffix of `path`."""
    with _report_style():
        _laid_out(draw()).savefig(path, dpi=300, metadata=_NO_METADATA[path.suffix[1:]])


@contextmanager
def _report_style() -> Iterator[None]:
    """Matplotlib's defaults in place of the user's settings, which are then restored."""
    with _DRAWING, offscreen(), warnings.catch_warnings(), mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update({**_SETTINGS, "timezone": "UTC"})
        yield


def _laid_out(figure: Figure) -> Figure:
    """With its layout settled, or else `savefig` would draw it twice."""
    _rasterise_dense_axes(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    return figure


def _rasterise_dense_axes(figure: Figure) -> None:
    """Keep the page small however many rows there are."""
    for ax in figure.axes:
        sizes = [np.size(line.get_xdata()) for line in ax.lines]
        for group in ax.collections:
            sizes.append(np.size(group.get_offsets()) + sum(map(len, group.get_paths())))
        if sum(sizes) > _MAX_VECTOR_POINTS:
            for artist in [*ax.lines, *ax.collections]:
                artist.set_rasterized(True)
