import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hiergp as hg
from hiergp._utils.records import Record
from hiergp.io.saved.records import SavedRecord, build
from hiergp.io.saved.upgrades import upgrade
from hiergp.loading import find_class

FORMAT_1 = Path(__file__).parent / "format1"
RELEASED = sorted(Path(__file__).parent.glob("format*/*.hiergp"))


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_files_of_released_formats_still_predict_what_they_did(file, tmp_path):
    expected = json.loads(file.with_suffix(".json").read_text())
    fit = hg.load(file)
    predicted = fit.predict(expected["rows"])
    assert expected["predicted"]["mean"]
    for column, values in expected["predicted"].items():
        np.testing.assert_allclose(predicted[column].dropna(), values, rtol=1e-5, atol=1e-8)

    resaved = hg.load(fit.save(tmp_path / "fit.hiergp"))
    pd.testing.assert_frame_equal(resaved.predict(expected["rows"]), predicted)
    assert repr(resaved) == repr(fit)


def test_every_kernel_mean_and_prior_of_format_1_can_still_be_built():
    released = json.loads((FORMAT_1 / "records.json").read_text())
    exported = {
        name: getattr(module, name)
        for module in (hg.kernels, hg.means, hg.priors)
        for name in module.__all__
        if name in released
    }
    assert len(exported) == 20
    for name, kind in exported.items():
        saved = upgrade(SavedRecord(name, dict.fromkeys(released[name])), 1)
        assert type(build(find_class, saved)) is kind


def test_every_record_of_format_2_can_still_be_built():
    released = json.loads((FORMAT_1.with_name("format2") / "records.json").read_text())
    for tag, fields in released.items():
        saved = upgrade(SavedRecord(tag, dict.fromkeys(fields)), 2)
        assert type(build(find_class, saved)) is find_class(saved.tag)


@dataclass(frozen=True)
class Grown(Record):
    _size: int
    unit: str = "mm"
    notes: list = field(default_factory=list)


def test_fields_that_a_file_lacks_take_their_defaults():
    assert build(lambda tag: Grown, SavedRecord("grown", {"size": 3})) == Grown(3)


@pytest.mark.parametrize("fields", [{}, {"size": 3, "colour": "red"}])
def test_a_required_field_must_be_there_and_an_unknown_one_must_not(fields):
    with pytest.raises(ValueError, match="field"):
        build(lambda tag: Grown, SavedRecord("grown", fields))


def test_two_classes_cannot_share_a_tag():
    hg.kernels.RBF()
    with pytest.raises(TypeError, match="share the tag"):

        class Other(Record, tag="rbf"):
            pass
