import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import examples
import numpy as np
import pandas as pd
import pytest

import hiergp as hg
from hiergp.loading import _kind_named
from hiergp._utils.records import Record

FIXTURES = Path(__file__).parent / "format1"


@pytest.mark.parametrize("name", examples.EXAMPLES)
def test_a_loaded_fit_is_the_original_exactly(name, tmp_path):
    fit, table = examples.fit(name), examples.table(name)
    loaded = hg.load(fit.save(tmp_path / "fit.hiergp"))
    pd.testing.assert_frame_equal(loaded.predict(table), fit.predict(table), check_exact=True)
    pd.testing.assert_frame_equal(loaded.fitted(), fit.fitted(), check_exact=True)
    assert repr(loaded) == repr(fit)
    assert repr(loaded.model) == repr(fit.model)


@pytest.mark.parametrize("name", sorted(file.stem for file in FIXTURES.glob("*.hiergp")))
def test_files_of_format_1_still_predict_what_they_did(name):
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    predicted = hg.load(FIXTURES / f"{name}.hiergp").predict(expected["rows"])
    assert expected["predicted"]["mean"]
    for column, values in expected["predicted"].items():
        np.testing.assert_allclose(predicted[column].dropna(), values, rtol=1e-5, atol=1e-8)


def test_a_new_process_can_find_every_kind_of_record():
    for name in examples.EXAMPLES:
        examples.fit(name)
    script = "import sys; from hiergp.loading import _kind_named as f; list(map(f, sys.argv[1:]))"
    done = subprocess.run([sys.executable, "-c", script, *Record.kinds], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_users_function_is_passed_again_and_checked(tmp_path):
    def decay(t, level, rate):
        return level * np.exp(-rate * t)

    table = hg.simulate.tumours(5, 6)
    mean = hg.means.Custom(decay, level=hg.priors.LogNormal(100, 1), rate=0.01)
    model = hg.TrajectoryGP(y="volume", time="time", group="patient", mean=mean, transform="log")
    fit = model.fit(table, method="map")
    path = fit.save(tmp_path / "fit.hiergp")
    for again in (decay, mean):
        assert hg.load(path, mean=again).predict(table).equals(fit.predict(table))
    with pytest.raises(hg.SettingError, match="your own function 'decay'"):
        hg.load(path)
    with pytest.raises(hg.SettingError, match="it was fitted with"):
        hg.load(path, mean=lambda t, level, rate: level / (1 + rate * t))


def test_saving_and_reporting_never_replace_a_table(tmp_path):
    (data := tmp_path / "data.csv").write_text("x,y\n")
    fit = examples.fit("GPRegression")
    for write in (fit.save, fit.report):
        with pytest.raises(hg.SettingError, match="is a table"):
            write(data)
    with pytest.raises(hg.DataError, match="not a fit"):
        hg.load(data)
    assert data.read_text() == "x,y\n"


def test_every_record_of_format_1_can_still_be_built():
    for name, saved in json.loads((FIXTURES / "records.json").read_text()).items():
        now = {field.name for field in dataclasses.fields(_kind_named(name))}
        assert now == set(saved), f"{name} needs a migration"
