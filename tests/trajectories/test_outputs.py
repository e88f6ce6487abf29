"""Figures, the report, saved fits and the command."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import hiergp as hg
from hiergp.cli.app import app
from hiergp.means import Custom
from hiergp.priors import LogNormal
from hiergp.trajectories.plotting import KINDS


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "effects"])
def test_every_figure_draws_on_the_users_axes(trial_fit, kind):
    figure = Figure()
    options = {"method": "map"} if kind == "backtest" else {}
    assert trial_fit.plot(kind, figure.add_subplot(), **options) is figure
    assert all(ax.has_data() for ax in figure.axes)


def test_the_report_says_what_was_found(trial_fit, tmp_path):
    page = trial_fit.report(tmp_path / "report.html").read_text()
    for words in (
        "In arm treated, the typical volume falls",
        "clearly different",
        "repeating the last",
    ):
        assert words in page


def bowl(t, low):
    return low + (t - 30) ** 2 / 40


def test_a_saved_fit_answers_exactly_the_same(model, trial, tmp_path):
    data = trial[0].assign(site=lambda d: np.where(d["patient"] < 9, "x", "y"))
    mean = Custom(bowl, low=LogNormal(30, 1))
    fit = model(arm="arm", covariates="site", mean=mean, detection_limit=15).fit(data, method="map")
    loaded = hg.load(fit.save(tmp_path / "fit.hiergp"), mean=bowl)
    visits = data.assign(time=data["time"] + 7)
    assert loaded.predict(visits).equals(fit.predict(visits))
    assert loaded.nadir().equals(fit.nadir())
    assert repr(loaded) == repr(fit)


def test_a_saved_posterior_answers_exactly_the_same(trial_fit, tmp_path):
    loaded = hg.load(trial_fit.save(tmp_path / "fit.hiergp"))
    assert loaded.fitted().equals(trial_fit.fitted())
    assert loaded.summary().equals(trial_fit.summary())


def test_compare_ranks_models(model, trial):
    fits = {name: model(arm=name).fit(trial[0], method="map") for name in ("arm",)}
    fits["flat"] = model(population=hg.kernels.Constant(), individual=hg.kernels.Constant()).fit(
        trial[0], method="map"
    )
    assert hg.compare(fits).index[0] == "arm"


@pytest.fixture
def run(trial, tmp_path):
    trial[0].assign(age=lambda d: d["patient"] % 5).to_csv(tmp_path / "trial.csv", index=False)
    line = ["trajectories", str(tmp_path / "trial.csv"), "--out", str(tmp_path / "out")]
    line += ["--y", "volume", "--time", "time", "--group", "patient", "--method", "map"]
    return lambda *options: CliRunner().invoke(app, [*line, *options])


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
    assert {"mean.growth", "effect.age"} <= set(tables["summary"]["parameter"])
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
