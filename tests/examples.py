"""A small fit of every model, with names that would break a careless page, figure or sheet."""

import warnings
from functools import cache

import hiergp as hg

IDS = ["<script>alert(1)</script>", "$x^$", "=1+1", "_a"]
SIZE = "size <b>$^$"


def cohort():
    table = hg.simulate.tumours(8, 6, arms={IDS[0]: 1, IDS[1]: 0.5})
    table["patient"] = table["patient"].map(lambda n: IDS[n - 1] if n <= len(IDS) else f"{n:03}")
    return table.rename(columns={"volume": SIZE})


def lakes():
    table = hg.simulate.theta_logistic(30, theta=[3.5, 2.5, 3, 2.8])
    table["population"] = table["population"].map(lambda name: IDS[int(name[1:]) - 1])
    return table.rename(columns={"abundance": SIZE})


def network():
    return hg.simulate.ricker_network(3, 50).rename(columns={"x1": IDS[0], "x2": IDS[1]})


def curve():
    return hg.simulate.trend(40).rename(columns={"x": IDS[1], "y": IDS[0]})


LAGGED = {"y": SIZE, "time": "time", "group": "population", "E": 2}
EXAMPLES = {
    "TrajectoryGP": (cohort, {"y": SIZE, "time": "time", "group": "patient", "arm": "arm"}),
    "GPEDM": (lakes, LAGGED),
    "Simplex": (lakes, LAGGED),
    "SMap": (lakes, LAGGED),
    "RegularisedSMap": (lakes, LAGGED),
    "MDRSMap": (network, {"y": [IDS[0], IDS[1], "x3"], "time": "time"}),
    "GPRegression": (curve, {"y": IDS[0], "x": IDS[1]}),
}


def table(name):
    return EXAMPLES[name][0]()


@cache
def fit(name, **options):
    with warnings.catch_warnings(action="ignore", category=hg.FitWarning):
        return getattr(hg, name)(**EXAMPLES[name][1]).fit(table(name), seed=1, **options)
