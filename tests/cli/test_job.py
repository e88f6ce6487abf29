"""What all fitting commands share, seen through the quickest of them."""

import warnings

import pandas as pd
import pytest
from typer.testing import CliRunner

import hiergp as hg
from hiergp.cli.app import app
from hiergp.report import html

SIMPLEX = "dynamics data.csv --y abundance --time time --group population -E 2 --model simplex"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HIERGP_DEBUG", raising=False)
    monkeypatch.setattr("hiergp.report.images.render_image", lambda draw: None)
    hg.simulate.theta_logistic(20).replace("P1", "=1+1").to_csv("data.csv", index=False)
    return tmp_path


def run(words):
    return CliRunner().invoke(app, words.split())


def results(folder):
    return {path.name: path.read_bytes() for path in (folder / "out").iterdir()}


def test_a_run_writes_its_files_and_a_second_run_writes_the_same(folder):
    done = run(f"{SIMPLEX} --out out")
    first = results(folder)
    assert (done.exit_code, done.stderr) == (0, "")
    assert {"summary.csv", "predictions.csv", "report.html", "fit.hiergp"} < set(first)
    assert pd.read_csv("out/predictions.csv")["population"].tolist() == ["'=1+1"] * 20 + ["P2"] * 20
    assert run(f"{SIMPLEX} --out out").stdout == done.stdout
    assert results(folder) == first


def test_reading_options_reach_the_reader(folder):
    run(f"{SIMPLEX} --out out")
    clean = pd.read_csv("out/predictions.csv")
    wide = hg.read_table("data.csv").pivot(index="time", columns="population", values="abundance")
    wide.index = pd.date_range("2020-01-01", periods=20, freq="MS", name="time")
    wide.loc[pd.Timestamp("2021-09-01")] = -999
    wide.to_csv("data.csv", sep=";", decimal=",", date_format="%d/%m/%Y")
    assert "line" in run(f"{SIMPLEX} --out out --wide").stderr
    done = run(f"{SIMPLEX} --out out --wide --dates dmy --missing -999")
    assert "The wide sheet gave 40 readings of abundance" in done.stdout
    again = pd.read_csv("out/predictions.csv").query("time < '2021-09'")
    assert again["mean"].dropna().tolist() == clean["mean"].dropna().tolist()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (SIMPLEX.replace("abundance", "abundence") + " --out out", "Did you mean 'abundance'"),
        (SIMPLEX.replace("data", "absent") + " --out out", "no file absent.csv"),
        (SIMPLEX.replace("data.csv", ".") + " --out out", "directory"),
        (f"{SIMPLEX} --out data.csv/out", "needs a folder"),
        ("predict absent.hiergp data.csv", "absent.hiergp: No such file"),
    ],
)
def test_a_failure_is_one_short_message(folder, words, message):
    done = run(words)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
    assert not (folder / "out").exists()


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (ZeroDivisionError, 1)])
def test_a_run_that_stops_while_writing_leaves_earlier_results(folder, monkeypatch, error, status):
    def stop(*_):
        raise error

    run(f"{SIMPLEX} --out out")
    before = results(folder)
    monkeypatch.setattr("hiergp.io.saved.archive.write", stop)
    done = run(SIMPLEX.replace("-E 2", "-E 3") + " --out out")
    assert (done.exit_code, done.stderr.count("\n")) == (status, 1)
    assert results(folder) == before


@pytest.mark.parametrize("name", ["predictions.csv", "skill.csv"])
def test_an_input_in_the_output_folder_is_never_overwritten(folder, name):
    content = (folder / "data.csv").rename(name).read_bytes()
    assert "overwrite an input" in run(SIMPLEX.replace("data.csv", name) + " --out .").stderr
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {name: content}


def test_figures_are_written_on_request(folder, monkeypatch):
    monkeypatch.setattr("hiergp.report.images.save_figure", lambda draw, path: path.touch())
    run(f"{SIMPLEX} --out out --figures pdf")
    assert "fit.pdf" in results(folder)


def test_a_warning_is_one_line(monkeypatch):
    def warn(*_, **__):
        warnings.warn("Careful.", hg.FitWarning, stacklevel=1)
        return ""

    monkeypatch.setattr(html, "as_page", warn)
    assert run(f"{SIMPLEX} --out out").stderr == "Warning: Careful.\n"
