import os
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_no_help_loads_a_numerical_library():
    script = """
import sys
from hiergp.cli.app import COMMANDS, app
for words in [[], *([name] for name in COMMANDS)]:
    assert app([*words, "--help"], standalone_mode=False) == 0
heavy = {"numpy", "scipy", "pandas", "pyarrow", "numba", "matplotlib"} & set(sys.modules)
assert not heavy, heavy
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_no_public_name_loads_the_slow_parts_of_scipy():
    script = """
import sys
from hiergp import *
slow = {"scipy.stats", "scipy.optimize", "scipy.signal", "joblib"} & set(sys.modules)
assert not slow, slow
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_terminal_that_knows_only_ascii_gets_the_results(tmp_path):
    rows = "".join(f"{time},{time * 7 % 11}\n" for time in range(30))
    (tmp_path / "é.csv").write_text(f"x,µg\n{rows}", "utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "hiergp", "regress", "é.csv", "--y", "µg", "--x", "x", "--out", "."],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert done.returncode == 0
    assert rb"\xb5g" in done.stdout


def test_the_command_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts" / "make_command_reference.py"))["page"]()
    written = (ROOT / "docs" / "commands.md").read_text("utf-8")
    assert written == page, "run python scripts/make_command_reference.py"
