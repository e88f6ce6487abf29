"""A community of 20 species on one core and on two. An argument sets the number of rows."""

import sys
import threading
from functools import partial

from timing import seconds, show

import hiergp as hg
from hiergp.parallel import using

SPECIES = 20


def fit_on(cores, table):
    with using(cores=cores):
        return hg.GPEDM(y=list(table.columns[1:]), time="time", E=1).fit(table)


def as_in_a_notebook(table):
    """With another thread alive there are no forks: the first call starts a worker."""
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    times = [seconds(partial(fit_on, 2, table), repeats=1)[0] for _ in range(3)]
    done.set()
    return times[0], times[-1]


def compare(table):
    one, serial = seconds(partial(fit_on, 1, table))
    two, shared = seconds(partial(fit_on, 2, table))
    assert serial.summary().equals(shared.summary())
    first, later = as_in_a_notebook(table)
    cases = {"script": two, "notebook, first call": first, "notebook, third call": later}
    return [
        {"case": case, "one core (s)": one, "two cores (s)": time, "speed-up": one / time}
        for case, time in cases.items()
    ]


fit_on(1, hg.simulate.ricker_network(SPECIES, 40))  # imports and compilation
show(
    compare(hg.simulate.ricker_network(SPECIES, int(sys.argv[1]) if sys.argv[1:] else 300, seed=7))
)
