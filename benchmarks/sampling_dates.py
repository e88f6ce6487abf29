"""How often wandering dates are read as their plan, and dates without a plan are refused.

    python benchmarks/sampling_dates.py [SEED]

A reading is right if every gap between visits has its planned number of steps.
"""

import sys
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
from timing import show

import hiergp as hg
from hiergp.data.panel import Panel, PanelIndex
from hiergp.data.table import select

PLANS = {"7D": 7, "10D": 10, "14D": 14, "SMS": 15.2, "MS": 30.4, "3MS": 91}
IRREGULAR = {
    "gaps of 3 to 40 days": lambda rng, visits: rng.integers(3, 41, visits),
    "gaps of 3 to 14 days": lambda rng, visits: rng.integers(3, 15, visits),
    "gamma gaps, CV 0.5": lambda rng, visits: 1 + rng.gamma(4, 4, visits).round(),
    "lognormal gaps, CV 0.4": lambda rng, visits: rng.lognormal(3, 0.4, visits).round(),
}


def steps_read(dates):
    """The step of each date, or None if the dates are refused."""
    table = select({"t": dates}, time=["t"])
    try:
        return Panel.of(table, PanelIndex.of(table, ("t",), ()), ()).step
    except hg.DataError:
        return None


def wandering(rng, visits, plan, wander, from_last):
    """Dates up to `wander` steps off the plan, a tenth of them missed; and their planned steps."""
    start = pd.Timestamp("2010-01-01") + pd.Timedelta(days=int(rng.integers(1000)))
    planned = pd.date_range(start, periods=2 * visits, freq=plan)
    late = rng.uniform(-wander, wander, 2 * visits) * PLANS[plan]
    dates = planned + pd.to_timedelta((late.cumsum() if from_last else late).round(), "D")
    made = np.flatnonzero(rng.random(2 * visits) > 0.1)[:visits]
    return dates[made], made


def planned(rng):
    for visits, from_last, wander in product((10, 20, 60), (False, True), (0.15, 0.3, 0.4)):
        outcomes = Counter({"right": 0, "refused": 0, "wrong": 0})
        for plan, _ in product(PLANS, range(15)):
            dates, true = wandering(rng, visits, plan, wander, from_last)
            if (steps := steps_read(dates)) is None:
                outcomes["refused"] += 1
            else:
                outcomes["right" if (np.diff(steps) == np.diff(true)).all() else "wrong"] += 1
        timed = "the last visit" if from_last else "the calendar"
        yield {"visits": visits, "timed from": timed, "wander (steps)": wander} | outcomes


def irregular(rng):
    for visits, (name, gaps) in product((20, 60), IRREGULAR.items()):
        series = (pd.to_datetime(gaps(rng, visits).cumsum(), unit="D") for _ in range(60))
        taken = sum(steps_read(dates) is not None for dates in series)
        yield {"visits": visits, "dates": name, "of 60, taken for a plan": taken}


if __name__ == "__main__":
    rng = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 1)
    show(list(planned(rng)))
    show(list(irregular(rng)))
