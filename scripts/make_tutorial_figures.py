"""Run the manual's pages that show figures, and keep the figures that their code saves."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FIGURE = re.compile(r"\]\(figures/([^)]+)\)")

if __name__ == "__main__":
    for page in sorted(DOCS.glob("*.md")):
        text = page.read_text("utf-8")
        if figures := [name for name in FIGURE.findall(text) if f'"{name}"' in text]:
            with TemporaryDirectory() as folder, chdir(folder):
                exec("\n".join(BLOCK.findall(text)), {"__name__": "__main__"})
                for name in figures:
                    shutil.copy(name, DOCS / "figures" / name)
