import base64
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import examples
import pandas as pd
import pytest
from matplotlib import pyplot

from hiergp.report.content import Overview
from hiergp.report.html import as_page
from hiergp.report.text import as_text

BROWSER = shutil.which("chromium")

# A page of frames, since the report itself allows no script.
INSPECTOR = """<!DOCTYPE html><body>%s<pre id="found"></pre><script>
const all = [...document.querySelectorAll("iframe")];
onload = () => found.textContent = JSON.stringify(all.map(f => {
  const page = f.contentDocument, root = page.documentElement;
  return {
    overflow: root.scrollWidth - root.clientWidth,
    drawn: [...page.images].map(image => image.naturalWidth > 0),
    injected: page.querySelectorAll("script, b").length,
    fetched: f.contentWindow.performance.getEntriesByType("resource").length,
    headings: [...page.querySelectorAll("h2")].map(heading => heading.textContent),
  };
}));
</script>"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, before = tmp_path_factory.mktemp("reports"), pyplot.get_fignums()
    paths = {name: examples.fit(name).report(folder / f"{name}.html") for name in examples.EXAMPLES}
    assert pyplot.get_fignums() == before
    return paths


@pytest.mark.parametrize("name", examples.EXAMPLES)
def test_users_text_stays_text_and_the_printed_source_repeats_the_fit(reports, name):
    page, fit = reports[name].read_text("utf-8"), examples.fit(name)
    assert not re.search("<script|<b>", page + fit._repr_html_())
    images = [base64.b64decode(code) for code in re.findall(r'base64,([^"]+)', page)]
    words = " ".join(word for svg in images for word in ElementTree.fromstring(svg).itertext())
    assert "$x^$" in words or examples.SIZE in words
    source = html.unescape(re.search(r"<pre>(.*?)</pre>", page, re.DOTALL)[1])
    names = {"table": examples.table(name)}
    exec(source, names)
    pd.testing.assert_frame_equal(names["fit"].summary(), fit.summary())


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
def test_every_report_works_in_a_browser_at_desktop_and_phone_widths(reports, tmp_path):
    frames = [
        f'<iframe src="{p.as_uri()}" width={w}>' for p in reports.values() for w in (1200, 360)
    ]
    (tmp_path / "inspect.html").write_text(INSPECTOR % "</iframe>".join([*frames, ""]))
    options = ["--headless", "--disable-gpu", "--allow-file-access-from-files"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as root it will not start otherwise
        options.append("--no-sandbox")
    options += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options += [f"--user-data-dir={tmp_path}", "--dump-dom", (tmp_path / "inspect.html").as_uri()]
    dom = subprocess.run([BROWSER, *options], capture_output=True, text=True, timeout=120).stdout
    found = json.loads(html.unescape(re.search(r'id="found">(.*?)</pre>', dom)[1]))
    assert len(found) == len(frames)
    for page in found:
        assert (page["overflow"], page["injected"], page["fetched"]) == (0, 0, 0)
        assert set(page["drawn"]) == {True}
        assert page["headings"][:2] == ["Findings", "Can it be trusted?"]
        assert page["headings"][-2:] == ["Rows left out", "Settings"]


def test_cautions_and_unused_rows_are_shown_and_cannot_steer_a_terminal():
    unused = pd.DataFrame({"reason": ["no volume"], "count": [2], "rows": ["lines 3 and 9"]})
    summary = pd.DataFrame({"r_hat": [1.0104]}, ["\x1b[2Jnoise"])
    overview = Overview("Title", ["A \x1b[31m."], ["Sample longer."], {"E": "2"}, unused, summary)
    for shown in (as_text(overview), as_page(overview, [], {})):
        assert all(part in shown for part in ("Sample longer.", "lines 3 and 9", "1.010"))
        assert "no cause for concern" not in shown
    assert "\x1b" not in as_text(overview)
