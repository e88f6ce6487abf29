"""A community of 20 species on one core and on two. Arguments are the lengths of series to try."""

import sys
from functools import partial

from timing import seconds, show

import hiergp as hg
from hiergp.parallel import using

SPECIES = 20


def fit_on(cores, table):
    with using(cores=cores):
        return hg.GPEDM(y=list(table.columns[1:]), time="time", E=1).fit(table)


def compare(steps):
    table = hg.simulate.ricker_network(SPECIES, steps, seed=steps)
    one, serial = seconds(partial(fit_on, 1, table))
    two, shared = seconds(partial(fit_on, 2, table))
    equal = serial.summary().equals(shared.summary())
    return {"rows": steps, "one core (s)": one, "two (s)": two, "ratio": one / two, "equal": equal}


fit_on(1, hg.simulate.ricker_network(SPECIES, 40))  # imports and compilation
show([compare(int(steps)) for steps in sys.argv[1:] or (200, 400)])
