"""Run the tutorials, and keep in docs/figures the figures that they show."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

matplotlib.use("Agg")
for page in sorted(DOCS.glob("*.md")):
    text = page.read_text("utf-8")
    if figures := re.findall(r"\]\(figures/([^)]+)\)", text):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            exec("\n".join(BLOCK.findall(text)), {})
            for name in figures:
                shutil.copy(name, DOCS / "figures" / name)
