import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hiergp as hg

FORMAT_1 = Path(__file__).parent / "io" / "saved" / "format1"


def test_a_custom_kernel_is_passed_again(tmp_path):
    def cauchy(s, t, length):
        return 1 / (1 + ((s - t) / length) ** 2)

    table = hg.simulate.trend(20)
    fit = hg.GPRegression("y", "x", hg.kernels.CustomKernel(cauchy, length=2)).fit(table)
    path = fit.save(tmp_path / "fit.hiergp")
    with pytest.raises(hg.SettingError, match=r"'cauchy'.*kernels="):
        hg.load(path)
    assert hg.load(path, kernels=[np.add, cauchy]).predict(table).equals(fit.predict(table))


def test_a_categorical_id_from_arrow_loads(tmp_path):
    table = hg.simulate.theta_logistic(20).astype({"population": "category"})
    table.to_parquet(tmp_path / "t.parquet")
    table = pd.read_parquet(tmp_path / "t.parquet", dtype_backend="pyarrow")
    fit = hg.Simplex(y="abundance", time="time", group="population", E=2).fit(table)
    assert hg.load(fit.save(tmp_path / "fit.hiergp")).predict(table).equals(fit.predict(table))


def test_an_edited_file_of_format_1_is_damaged(tmp_path):
    path = tmp_path / "fit.hiergp"
    with (
        zipfile.ZipFile(FORMAT_1 / "GPRegression.hiergp") as old,
        zipfile.ZipFile(path, "w") as new,
    ):
        manifest = json.loads(old.read("manifest.json"))
        manifest["fit"]["record"][1]["model"]["record"][1]["y"] = "another"
        new.writestr("manifest.json", json.dumps(manifest))
        for name in set(old.namelist()) - {"manifest.json"}:
            new.writestr(name, old.read(name))
    with pytest.raises(hg.DataError, match="damaged"):
        hg.load(path)
