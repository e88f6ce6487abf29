"""Figures as images that a page can hold."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from hiergp.plots.base import offscreen

_MAX_VECTOR_POINTS = 5000
_PIXELS_PER_INCH = 110
_METADATA = ("Date", "Creator", "Format", "Type")
# Text stays text, which the browser draws in any script; the salt makes equal figures equal files.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "hiergp", "svg.image_inline": True}


class Image(NamedTuple):
    data_url: str
    width: int
    height: int


def render_image(draw: Callable[[], Figure]) -> Image:
    svg = io.BytesIO()
    with offscreen(), mpl.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        _rasterise_dense_axes(figure)
        figure.savefig(svg, format="svg", dpi=150, metadata=dict.fromkeys(_METADATA))
    width, height = (round(inches * _PIXELS_PER_INCH) for inches in figure.get_size_inches())
    data_url = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Image(data_url, width, height)


def _rasterise_dense_axes(figure: Figure) -> None:
    """Keep the page small however many rows there are."""
    for ax in figure.axes:
        sizes = [np.size(line.get_xdata()) for line in ax.lines]
        for group in ax.collections:
            sizes.append(np.size(group.get_offsets()) + sum(map(len, group.get_paths())))
        if sum(sizes) > _MAX_VECTOR_POINTS:
            for artist in [*ax.lines, *ax.collections]:
                artist.set_rasterized(True)
