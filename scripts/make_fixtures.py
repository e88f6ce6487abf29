"""Write a saved fit of every model, and what it predicts, for the tests of the current format.

Files of a released format must stay as they are: they stand for those that users have saved.
"""

import json
import runpy
from dataclasses import fields, is_dataclass
from importlib import import_module
from inspect import isabstract
from pathlib import Path

from hiergp._utils.records import Record
from hiergp.io.saved import FORMAT

TESTS = Path(__file__).resolve().parents[1] / "tests"
FEW_DRAWS = {"TrajectoryGP": {"chains": 2, "draws": 100}}  # for a small file
examples = runpy.run_path(str(TESTS / "examples.py"))
folder = TESTS / "io" / "saved" / f"format{FORMAT}"

for name in examples["EXAMPLES"]:
    fit, rows = examples["fit"](name, **FEW_DRAWS.get(name, {})), examples["table"](name).head(6)
    fit.save(folder / f"{name}.hiergp")
    predicted = fit.predict(rows)[["mean", "lower", "upper"]].dropna()
    expected = {"rows": rows.to_dict("list"), "predicted": predicted.to_dict("list")}
    (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")

# Every record's fields, for the parts that no small fit happens to contain.
for module in ("trajectories", "dynamics", "smap", "regression", "kernels", "means", "priors"):
    import_module(f"hiergp.{module}")
layout = {
    name: [field.name for field in fields(kind)]
    for name, kind in sorted(Record.kinds.items())
    if is_dataclass(kind) and not isabstract(kind) and not name.startswith("_")
}
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(own)}" for name, own in layout.items())
(folder / "records.json").write_text(f"{{\n{lines}\n}}\n")
