from typer.testing import CliRunner

import hiergp as hg
from hiergp.cli.app import app


def test_the_demo_fits_both_models_without_a_caution(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, ["demo"])
    assert done.exit_code == 0
    assert "Caution" not in done.output
    assert "Warning" not in done.output
    for name in ("trajectories", "dynamics"):
        folder = tmp_path / "hiergp-demo" / name
        predicted = hg.load(folder / "fit.hiergp").predict(folder / "simulated.csv")
        measured = hg.read_table(folder / "simulated.csv").iloc[:, -1]
        assert predicted["mean"].corr(measured) > 0.9
        assert "<img" in (folder / "report.html").read_text("utf-8")
