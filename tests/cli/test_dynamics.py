"""hiergp dynamics and hiergp regress give what the library gives."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import hiergp as hg
from hiergp.cli.app import app

LAKES = hg.simulate.theta_logistic(30).assign(
    depth=lambda t: t["population"].map(len) + (t.index > 29)
)
LAKES["heat"] = hg.simulate.logistic(60)["x"]
KEYS = {"y": "abundance", "time": "time", "group": "population"}
COLUMNS = "--y abundance --time time --group population"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LAKES.to_csv("lakes.csv", index=False)
    return lambda words: CliRunner().invoke(app, f"{words} --out out".split())


def written(name):
    return pd.read_csv(f"out/{name}.csv")


@pytest.mark.parametrize(
    ("options", "model"),
    [
        (
            "-E 2 --tau 2 --scaling local --transform none",
            hg.GPEDM(**KEYS, E=2, tau=2, scaling="local", transform=None),
        ),
        ("--x abundance --x heat:0", hg.GPEDM(**KEYS, x={"abundance": "E", "heat": [0]})),
        (
            "--model regularised --x abundance --x heat:0 --theta 1,4 --alpha auto",
            hg.RegularisedSMap(**KEYS, x={"abundance": "E", "heat": 0}, theta=[1, 4], alpha="auto"),
        ),
        (
            "--fix ve=0.1 --linear-prior local --rho 0.7",
            hg.GPEDM(**KEYS, fixed={"ve": 0.1}, linear_prior="local", rho=0.7),
        ),
        (
            "--x abundance:1,3 --x heat:0 --x-transform log1p --season 6",
            hg.GPEDM(**KEYS, x={"abundance": [1, 3], "heat": [0]}, x_transform="log1p", season=6),
        ),
        (
            "-E 1 --variable-step --augment auto --group-covariate depth",
            hg.GPEDM(**KEYS, E=1, variable_step=True, augment=True, group_covariates="depth"),
        ),
        ("--model smap -E 2 --theta 3 --tau auto", hg.SMap(**KEYS, E=2, theta=3)),
        ("-E 1 --observation-noise 0", hg.GPEDM(**KEYS, E=1, observation_noise=0)),
        ("-E 1 --observation-noise 0.1", hg.GPEDM(**KEYS, E=1, observation_noise=0.1)),
        ("--model simplex --transform log", hg.Simplex(**KEYS, transform="log")),
    ],
)
def test_options_reach_the_model(run, options, model):
    assert run(f"dynamics lakes.csv {COLUMNS} {options}").exit_code == 0
    assert_allclose(written("predictions")["mean"], model.fit(LAKES).fitted()["mean"], rtol=1e-6)


def test_every_question_gets_its_table(run):
    LAKES.assign(time=LAKES["time"] + 30).groupby("population").head(3).to_csv(
        "later.csv", index=False
    )
    options = (
        "--x abundance:1 --x heat:0 --rho pairwise --forecast 3 --drivers later.csv "
        "--predict later.csv --refit --conditional abundance_1 --at heat=0.5 --stability "
        "--bifurcation heat --validation lto"
    )
    assert run(f"dynamics lakes.csv {COLUMNS} {options}").exit_code == 0
    fit = hg.load("out/fit.hiergp")
    expected = {
        "forecast": fit.forecast(3, drivers="later.csv", seed=1),
        "predicted": fit.predict("later.csv", refit=True),
        "conditional": fit.conditional("abundance_1", at={"heat": 0.5}),
        "lyapunov": fit.lyapunov(seed=1),
        "validation": fit.cross_validate("lto"),
    }
    for name, table in expected.items():
        assert_allclose(written(name)["mean"], table["mean"], rtol=1e-6)
    assert written("bifurcation")["heat"].nunique() == 60

    written("rho").to_csv("rho.csv", index=False)
    assert run(f"dynamics lakes.csv {COLUMNS} -E 1 --rho rho.csv").exit_code == 0
    assert_allclose(hg.load("out/fit.hiergp").correlations(), fit.correlations())


def test_forecasts_and_draws_to_one_time(run):
    assert (
        run(
            f"dynamics lakes.csv {COLUMNS} -E 1 --until 33 --draws 20 --log --nonlinearity"
        ).exit_code
        == 0
    )
    fit = hg.load("out/fit.hiergp")
    assert_allclose(written("forecast")["mean"], fit.forecast(until=33, seed=1)["mean"], rtol=1e-6)
    assert list(written("nonlinearity")["supported"]) == list(fit.nonlinearity()["supported"])
    assert list(written("nonlinearity").iloc[:, 0]) == ["abundance"]
    expected = fit.draws(until=33, count=20, seed=1)
    assert_allclose(written("draws")["value"], expected["value"], rtol=1e-6)


def test_future_rows_to_predict_point_to_forecast(run):
    LAKES.assign(time=LAKES["time"] + 30, abundance=None)[:5].to_csv("later.csv", index=False)
    done = run(f"dynamics lakes.csv {COLUMNS} --model simplex -E 1 --predict later.csv")
    assert "4 rows" in done.output
    assert "--forecast" in done.output


def test_effort_and_folds(run):
    survey = LAKES.assign(abundance=(20 * LAKES["abundance"] * LAKES["depth"]).round())
    survey.to_csv("lakes.csv", index=False)
    assert run(f"dynamics lakes.csv {COLUMNS} -E 1 --effort depth --folds 1").exit_code == 0
    fit = hg.GPEDM(**KEYS, E=1, effort="depth").fit(survey, seed=1)
    assert_allclose(written("states")["mean"], fit.states()["mean"], rtol=1e-6)
    assert_allclose(written("validation")["mean"], fit.cross_validate(folds=1)["mean"], rtol=1e-6)


def test_a_fishery(run):
    hg.simulate.ricker_harvest(50).to_csv("stock.csv", index=False)
    done = run(
        "dynamics stock.csv --y index --time time --catch catch --catchability 0.01 --harvest 0.5"
    )
    assert "largest sustainable catch" in done.output
    assert written("yields")["mean"].max() == pytest.approx(6451, rel=0.1)
    assert set(written("harvest")["target"]) == {"index", "catch"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--theta 2", "--theta needs --model smap, regularised or mdr"),
        ("--draws 10", "--draws needs --forecast or --until"),
        ("--forecast 2 --until 40", "not both"),
        ("--until soon -E 1", "until must be one number"),
        ("--model simplex --stability", "--stability needs --model gp"),
        ("--harvest 0.5", "--harvest needs --catch"),
        ("--x abundance:1 --x abundance", "both with and without lags"),
        ("--prior growth_rate=0.3,0.6", "--prior needs --catch"),
        ("--catch heat --prior growth_rate=0.6,0.3", "LOW < HIGH"),
        ("--model smap --views 5 --keep 2", "--views needs --model mdr"),
        ("--fix ve", "NAME=NUMBER"),
        ("--tau two", "tau must be a whole number"),
        ("--x rain", "rain"),
    ],
)
def test_mistakes_get_one_line(run, options, message):
    done = run(f"dynamics lakes.csv {COLUMNS} {options}")
    assert done.exit_code == 1
    assert message in done.output
    assert done.output.count("\n") == 1


def test_regress(run):
    done = run(
        "regress lakes.csv --y abundance --x heat --x time --kernel matern52 --mean linear "
        "--predict lakes.csv"
    )
    model = hg.GPRegression("abundance", ["heat", "time"], hg.kernels.Matern52(), "linear")
    assert done.exit_code == 0
    assert_allclose(written("predicted")["mean"], model.fit(LAKES).fitted()["mean"], rtol=1e-6)
    assert set(written("slope")["source"]) == {"heat", "time"}
