import csv
import io

import examples
import numpy as np
import pytest
from typer.testing import CliRunner

from hiergp.cli.app import app


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predict(name, *options):
    examples.fit(name).save("fit.hiergp")
    examples.table(name).to_csv("rows.csv", index=False)
    return CliRunner().invoke(app, ["predict", "fit.hiergp", "rows.csv", *options])


def upper(text):
    return [float(row["upper"] or "nan") for row in csv.DictReader(io.StringIO(text))]


@pytest.mark.parametrize("name", examples.EXAMPLES)
def test_the_command_predicts_what_python_does(name):
    expected = examples.fit(name).predict(examples.table(name), level=0.8, include_noise=False)
    printed = predict(name, "--level", "0.8", "--no-noise").stdout
    np.testing.assert_array_equal(upper(printed), expected["upper"])


def test_new_measurements_can_be_given_to_a_trajectory_fit():
    table = examples.table("TrajectoryGP")
    later = table.tail(1).assign(time=110.0)
    later.to_csv("later.csv", index=False)
    expected = examples.fit("TrajectoryGP").predict(table, given=later)
    printed = predict("TrajectoryGP", "--given", "later.csv").stdout
    np.testing.assert_allclose(upper(printed), expected["upper"])


def test_out_writes_a_file_but_not_over_an_input(tmp_path):
    printed = predict("Simplex").stdout
    assert predict("Simplex", "--out", "new.csv").exit_code == 0
    assert (tmp_path / "new.csv").read_text() == printed
    assert "overwrite an input" in predict("Simplex", "--out", "rows.csv").stderr
