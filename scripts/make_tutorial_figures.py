"""Run the tutorials, and bring their figures and their tables of results up to date."""

import contextlib
import csv
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
TABLE = re.compile(r'(?<=to_csv\("table.csv"\)\n```\n\n)(\|.*\n)+')


def markdown_table(path):
    header, *rows = csv.reader(path.read_text("utf-8").splitlines())
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


matplotlib.use("Agg")
for page in sorted(DOCS.glob("*.md")):
    text = page.read_text("utf-8")
    if figures := re.findall(r"\]\(figures/([^)]+)\)", text):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            exec("\n".join(BLOCK.findall(text)), {})
            for name in figures:
                shutil.copy(name, DOCS / "figures" / name)
            page.write_text(TABLE.sub(markdown_table(Path("table.csv")), text), "utf-8")
