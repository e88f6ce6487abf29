"""hiergp ccm"""

import numpy as np
import pandas as pd
from edm.ccm.cases import PAIR, driven
from typer.testing import CliRunner

from hiergp.cli.app import app


def test_the_command_writes_its_tables_and_report(tmp_path):
    driven().assign(**{"<b>": np.arange(250) % 7}).to_csv(tmp_path / "in.csv", index=False)
    columns = [word for name in (*PAIR, "<b>") for word in ("--column", name)]
    options = ["--time", "t", "-E", "2", "--samples", "5", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, ["ccm", str(tmp_path / "in.csv"), *columns, *options])
    assert "evidence that prey count drives predator" in result.output
    assert len(pd.read_csv(tmp_path / "out" / "summary.csv")) == 6
    assert len(pd.read_csv(tmp_path / "out" / "ccm.csv")) == 60
    assert "<b> drives" not in (tmp_path / "out" / "report.html").read_text()
