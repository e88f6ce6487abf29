from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import pytest
from matplotlib import style

from hiergp.plots.base import label, single
from hiergp.report.images import render_image, save_figure


def draw():
    figure, ax = single()
    ax.plot([1, 2], [3, 5])
    label(ax, "day_1", "50% & more")
    return figure


def test_the_users_style_neither_changes_an_image_nor_is_changed_by_threads():
    plain = render_image(draw)
    with style.context(["dark_background", {"text.usetex": True, "savefig.bbox": "tight"}]):
        before = mpl.rcParams.copy()
        with ThreadPoolExecutor(3) as pool:
            assert set(pool.map(render_image, [draw] * 4)) == {plain}
        assert mpl.rcParams == before


@pytest.mark.parametrize(
    ("name", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")]
)
def test_a_figure_is_saved_the_same_each_time(tmp_path, name, start):
    paths = [tmp_path / f"{number}.{name}" for number in range(2)]
    for path in paths:
        save_figure(draw, path)
    assert paths[0].read_bytes().startswith(start)
    assert paths[0].read_bytes() == paths[1].read_bytes()
