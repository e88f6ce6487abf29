import pandas as pd
import pytest
from typer.testing import CliRunner

import hiergp as hg
from hiergp.cli.app import app
from hiergp.cli.trajectories_options import formula


@pytest.fixture
def run(tmp_path):
    table = hg.simulate.tumours(24, 11, arms={"control": 1, "treated": 0.6}, seed=3)
    table.assign(age=lambda d: d["patient"] % 5).to_csv(tmp_path / "trial.csv", index=False)
    line = ["trajectories", str(tmp_path / "trial.csv"), "--out", str(tmp_path / "out")]
    line += ["--y", "volume", "--time", "time", "--group", "patient", "--method", "map"]
    return lambda *options: CliRunner().invoke(app, [*line, *options])


def test_a_misspelt_argument_is_named():
    with pytest.raises(hg.SettingError, match=r"RBF takes length.*lenght"):
        formula("RBF(lenght=2)")


def test_the_command_reaches_the_model_and_its_questions(run, tmp_path):
    result = run(
        *("--arm", "arm", "--covariate", "age", "--mean", "two-compartment", "--transform", "log"),
        *("--individual", "constant + RBF(length=LogNormal(40, 0.5))", "--noise", "HalfNormal(1)"),
        *(
            "--ask",
            "nadir",
            "--ask",
            "slope",
            "--below",
            "20",
            "--each",
            "--at",
            "20",
            "--at",
            "50",
        ),
        *("--reference", "treated", "--contrast", "difference", "--last", "2"),
    )
    assert result.exit_code == 0, result.output
    tables = {file.stem: pd.read_csv(file) for file in (tmp_path / "out").glob("*.csv")}
    assert {"mean.growth[treated]", "effect.age"} <= set(tables["summary"]["parameter"])
    sizes = {"predictions": 264, "nadir": 72, "slope": 48, "crossing": 48, "backtest": 48}
    assert {name: len(tables[name]) for name in sizes} == sizes
    assert tables["contrast"].iloc[-1]["arm"] == "control"
    assert tables["contrast"].iloc[-1]["lower"] > 0


@pytest.mark.parametrize("text", ["RBF(", "Wiggly", "RBF(height=2)", "__import__('os')", "RBF + 1"])
def test_a_kernel_that_cannot_be_read_gets_a_short_message(run, text):
    result = run("--individual", text)
    assert result.exit_code != 0
    assert "Traceback" not in result.output
    assert any(words in result.output for words in ("Cannot read", "combine with", "RBF takes"))


@pytest.mark.parametrize("option", ["--at", "--until"])
def test_a_time_that_is_none_names_its_option(run, option):
    assert f"{option} needs a number" in run("--ask", "nadir", option, "abc").output


def test_the_command_reaches_efficacy_responses_and_draws(run, tmp_path):
    result = run(
        *("--arm", "arm", "--transform", "log", "--individual", "Constant + RBF"),
        *("--at", "0", "--at", "80", "--size", "50", "--criteria", "recist", "--above", "90"),
        *("--ask", "draws", "--count", "7", "--landmark", "70"),
    )
    assert result.exit_code == 0, result.output
    tables = {file.stem: pd.read_csv(file) for file in (tmp_path / "out").glob("*.csv")}
    sizes = {"efficacy": 12, "responses": 24, "share_crossed": 4, "draws": 28, "skill": 4}
    assert {name: len(tables[name]) for name in sizes} == sizes
    assert tables["skill"]["n"].tolist() == [240, 240, 72, 72]
    assert set(tables["response_rates"]["category"]) == {"CR", "PR", "SD", "PD", "NE"}
    assert "At time 80, T/C against control" in result.output


def test_a_dose_names_its_arm_however_it_is_spelt(run, tmp_path):
    table = pd.read_csv(tmp_path / "trial.csv")
    table["dose"] = table["arm"].map({"control": 0.0, "treated": 2.0})
    table.to_csv(tmp_path / "trial.csv", index=False)
    result = run("--arm", "dose", "--reference", "2", "--last", "1")
    assert result.exit_code == 0, result.output
    assert set(pd.read_csv(tmp_path / "out" / "contrast.csv")["dose"]) == {0.0}
