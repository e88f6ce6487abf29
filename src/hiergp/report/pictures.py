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

_MOST_VECTOR_POINTS = 5000
_PIXELS_PER_INCH = 110
_METADATA = ("Date", "Creator", "Format", "Type")
# Text stays text, which the browser draws in any script; the salt makes equal figures equal files.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "hiergp", "svg.image_inline": True}


class Picture(NamedTuple):
    address: str
    width: int
    height: int


def picture(draw: Callable[[], Figure]) -> Picture:
    svg = io.BytesIO()
    with offscreen(), mpl.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        _rasterise_crowds(figure)
        figure.savefig(svg, format="svg", dpi=150, metadata=dict.fromkeys(_METADATA))
    width, height = (round(inches * _PIXELS_PER_INCH) for inches in figure.get_size_inches())
    address = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(address, width, height)


def _rasterise_crowds(figure: Figure) -> None:
    """Keep the page small however many rows there are."""
    for ax in figure.axes:
        sizes = [np.size(line.get_xdata()) for line in ax.lines]
        for group in ax.collections:
            sizes.append(np.size(group.get_offsets()) + sum(map(len, group.get_paths())))
        if sum(sizes) > _MOST_VECTOR_POINTS:
            for artist in [*ax.lines, *ax.collections]:
                artist.set_rasterized(True)
