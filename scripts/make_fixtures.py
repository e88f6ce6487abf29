"""Write a saved fit of every model, and what it predicts, for the tests of the current format.

Files of a released format must stay as they are: they stand for those that users have saved.
"""

import json
import runpy
from pathlib import Path

from hiergp.storage import FORMAT

TESTS = Path(__file__).resolve().parents[1] / "tests"
FEW_DRAWS = {"TrajectoryGP": {"chains": 2, "draws": 100}}  # for a small file
examples = runpy.run_path(str(TESTS / "examples.py"))
folder = TESTS / "storage" / f"format{FORMAT}"

for name in examples["EXAMPLES"]:
    fit, rows = examples["fit"](name, **FEW_DRAWS.get(name, {})), examples["table"](name).head(6)
    fit.save(folder / f"{name}.hiergp")
    predicted = fit.predict(rows)[["mean", "lower", "upper"]].dropna()
    expected = {"rows": rows.to_dict("list"), "predicted": predicted.to_dict("list")}
    (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")
