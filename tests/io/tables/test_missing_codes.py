import numpy as np
import pandas as pd
import pytest

import hiergp as hg
from hiergp.data.table import select
from hiergp.io.tables.missing_codes import find_missing_codes

RNG = np.random.default_rng(0)
TEMPERATURES = RNG.normal(5, 9, 100).round(2)
RAINFALL = RNG.gamma(2, 300, 100).round(1)
COUNTS = RNG.poisson(RNG.lognormal(1, 1, 100)).astype(float)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (TEMPERATURES, [999.99]),
        (TEMPERATURES, [99.9, 99.9]),
        (TEMPERATURES, [-99.99, -99.99]),
        (TEMPERATURES, [-9999, 9999]),
        (TEMPERATURES, [-32768]),
        (RAINFALL, [999.9] * 4),
        (RAINFALL, [-99]),
        (COUNTS, [999, 999]),
        (COUNTS, [-9, -9]),
        (RAINFALL, [-1, -1]),
        (RAINFALL, [-888]),
        (TEMPERATURES, [1e20]),
    ],
)
def test_a_code_is_found(values, codes):
    assert find_missing_codes(np.append(values, codes)) == sorted(set(codes))


@pytest.mark.parametrize(
    ("values", "more"),
    [
        (RAINFALL, [999.9, 99]),
        (COUNTS, [99]),
        (np.tile([0.0, 1], 20), [-1] * 20),
        (RAINFALL.round(), [777, 888, 998]),
        (TEMPERATURES, [-9.9, -9.9]),
        (np.arange(60.0, 99), [99] * 9),
        (np.arange(1.0, 2000), []),
    ],
)
def test_a_measurement_of_nines_is_no_code(values, more):
    assert not find_missing_codes(np.append(values, more))


def test_a_frame_is_checked_too_and_both_remedies_work():
    frame = pd.DataFrame({"y": [*TEMPERATURES, 999.99]})
    with pytest.raises(hg.DataError, match=r"'999.99' in row 100.*--missing=999.99.*--real=999.99"):
        select(frame, numbers=["y"])
    assert np.isnan(select(hg.read_table(frame, missing=999.99), numbers=["y"]).numbers("y")[-1])
    assert select(hg.read_table(frame, real=999.99), numbers=["y"]).numbers("y")[-1] == 999.99
