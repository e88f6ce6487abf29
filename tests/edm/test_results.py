from dataclasses import fields

import pytest
from edm.cases import STOCK

import hiergp as hg

KEYS = {"y": "index", "time": "time", "E": 1}
EVERY_FIT = {"model", "params", "summary", "plot", "report", "save", "fitted", "predict"}
EVERY_FIT |= {"cross_validate", "forecast", "draws", "skeleton", "jacobian", "nonlinearity"}
GPEDM = {"convergence", "to_arviz", "conditional", "correlations"}
GPEDM |= {"lyapunov", "stability", "bifurcation", "states"}


def public_names(instance):
    return {name for name in dir(instance) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("model", "own"),
    [
        (hg.GPEDM(**KEYS), GPEDM),
        (
            hg.Fishery(**KEYS, catch="catch", catchability=0.01),
            GPEDM | {"catchability", "harvest", "yields", "msy", "status"},
        ),
        (hg.Simplex(**KEYS), {"tuning"}),
        (hg.SMap(**KEYS, theta=1), {"tuning"}),
        (hg.RegularisedSMap(**KEYS, theta=1, penalty=0.1, alpha=0.5), {"tuning"}),
        (
            hg.MDRSMap(**KEYS, theta=1, penalty=0.1, alpha=0.5, views=5),
            {"tuning", "screening", "views"},
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_specifications_and_fits_show_only_their_documented_names(model, own):
    assert public_names(model) == {field.name for field in fields(model)} | {"fit"}
    assert public_names(model.fit(STOCK, seed=1)) == EVERY_FIT | own
