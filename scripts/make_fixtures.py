"""Write a saved fit of every model, and what it predicts, for the tests of the current format.

Files of a released format must stay as they are: they stand for those that users have saved.
"""

import json
import runpy
from pathlib import Path

import hiergp as hg
from hiergp._utils.records import Record
from hiergp.io.saved.records import saved_fields
from hiergp.io.saved.upgrades import FORMAT

TESTS = Path(__file__).resolve().parents[1] / "tests"
FEW_DRAWS = {"TrajectoryGP": {"chains": 2, "draws": 100}}  # for a small file
examples = runpy.run_path(str(TESTS / "examples.py"))
folder = TESTS / "io" / "saved" / f"format{FORMAT}"
folder.mkdir()  # fails if this format has its files already

for name in examples["EXAMPLES"]:
    fit, rows = examples["fit"](name, **FEW_DRAWS.get(name, {})), examples["table"](name).head(6)
    fit.save(folder / f"{name}.hiergp")
    predicted = fit.predict(rows)[["mean", "lower", "upper"]].dropna()
    expected = {"rows": rows.to_dict("list"), "predicted": predicted.to_dict("list")}
    (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")

# Every record's fields, for the parts that no small fit happens to contain.
for name in hg.__all__:
    getattr(hg, name)  # importing a class registers its tag
tags = {tag: list(saved_fields(kind)) for tag, kind in sorted(Record._classes_by_tag.items())}
lines = ",\n".join(f"{json.dumps(tag)}: {json.dumps(own)}" for tag, own in tags.items())
(folder / "records.json").write_text(f"{{\n{lines}\n}}\n")
