import subprocess
import sys

import examples
import numpy as np
import pandas as pd
import pytest

import hiergp as hg
from hiergp._utils.records import Record


@pytest.mark.parametrize("name", examples.EXAMPLES)
def test_a_loaded_fit_is_the_original_exactly(name, tmp_path):
    fit, table = examples.fit(name), examples.table(name)
    loaded = hg.load(fit.save(tmp_path / "fit.hiergp"))
    pd.testing.assert_frame_equal(loaded.predict(table), fit.predict(table), check_exact=True)
    pd.testing.assert_frame_equal(loaded.fitted(), fit.fitted(), check_exact=True)
    assert repr(loaded) == repr(fit)
    assert repr(loaded.model) == repr(fit.model)


def test_a_new_process_can_find_every_kind_of_record():
    for name in examples.EXAMPLES:
        examples.fit(name)
    script = "import sys; from hiergp.loading import find_class as f; list(map(f, sys.argv[1:]))"
    done = subprocess.run(
        [sys.executable, "-c", script, *Record._classes_by_tag], capture_output=True
    )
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
