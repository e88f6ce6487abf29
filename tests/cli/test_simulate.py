import io
from typing import get_args

import pandas as pd
import pytest
from typer.testing import CliRunner

from hiergp import simulate
from hiergp.cli.app import app
from hiergp.cli.simulate import System


def run(words):
    return CliRunner().invoke(app, ["simulate", *words.split()])


def test_every_simulator_is_offered():
    offered = {name.replace("-", "_") for name in get_args(System)}
    assert offered == set(filter(str.islower, simulate.__all__))


def test_settings_and_the_truth():
    words = "tumours --seed 3 --set visits=4 --set irregular=true --set arms=a:1,b:0.5"
    data, truth = simulate.tumours.with_truth(
        visits=4, irregular=True, arms={"a": 1, "b": 0.5}, seed=3
    )
    for option, expected in (("", data), ("--truth individuals", truth["individuals"])):
        printed = pd.read_csv(io.StringIO(run(f"{words} {option}").stdout))
        pd.testing.assert_frame_equal(printed, expected)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ricker --set step=3", "'steps'"),
        ("ricker --set steps=many", "needs a number"),
        ("ricker --set r='a'", "cannot use"),
        ("ricker --truth msy", "'jacobian'"),
    ],
)
def test_a_bad_setting_is_explained(words, message):
    done = run(words)
    assert done.exit_code == 1
    assert message in done.stderr
