import os
import shutil
import subprocess
import sys
from pathlib import Path

import hiergp

HEADER = "from hiergp._utils.jit import compiled\n"


def test_the_cache_serves_only_the_code_that_it_was_made_from(tmp_path):
    source, package = Path(hiergp.__file__).parent, tmp_path / "hiergp"
    shutil.copytree(source / "_utils", package / "_utils", ignore=lambda *_: ["__pycache__"])
    shutil.copy(source / "__init__.py", package)
    outer = "from hiergp.inner import inner\n@compiled\ndef outer(): return inner()\n"
    (package / "outer.py").write_text(HEADER + outer)

    def run(value):
        (package / "inner.py").write_text(f"{HEADER}@compiled\ndef inner(): return {value}\n")
        done = subprocess.run(
            [sys.executable, "-B", "-c", "from hiergp.outer import outer; print(outer())"],
            env=os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "c")},
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), "compiling" in done.stderr

    assert run(1) == (1, True)
    assert run(1) == (1, False)
    assert run(2) == (2, True)
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(b"")
    assert run(2) == (2, True)
