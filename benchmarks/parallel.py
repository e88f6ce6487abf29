"""A community of 20 species on one core and on two. An argument sets the number of rows."""

import sys
from functools import partial

from timing import seconds, show

import hiergp as hg

SPECIES = 20
ROWS = int(sys.argv[1]) if sys.argv[1:] else 800


def fit_on(cores, table):
    with hg.parallel.using(cores=cores):
        return hg.GPEDM(y=list(table.columns[1:]), time="time", E=1).fit(table)


fit_on(1, hg.simulate.ricker_network(2, ROWS))  # imports and compilation
table = hg.simulate.ricker_network(SPECIES, ROWS, seed=7)
one, serial = seconds(partial(fit_on, 1, table), repeats=1)
rows = []
for case in ("first call, which starts the workers", "second call"):
    two, shared = seconds(partial(fit_on, 2, table), repeats=1)
    assert serial.summary().equals(shared.summary())
    rows.append({"case": case, "one core (s)": one, "two cores (s)": two, "speed-up": one / two})
show(rows)
