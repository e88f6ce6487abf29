import numpy as np
import pandas as pd
import pytest

from hiergp.trajectories.skill import verdict


@pytest.mark.parametrize(
    ("miss", "half_width", "finding", "caution"),
    [
        (1, 9, "better than", None),
        (2, 9, "about as well as", None),
        (3, 9, "worse than", "were worse"),
        (1, 0.5, "better than", "too narrow"),
    ],
)
def test_the_verdict_follows_the_figures_it_quotes(trial_fit, miss, half_width, finding, caution):
    columns = {"observed": 0, "median": miss, "baseline_carry_forward": 2}
    bounds = {"lower": miss - half_width, "upper": miss + half_width}
    table = pd.DataFrame({"patient": np.arange(1, 25)} | columns | bounds)
    found = verdict(trial_fit._design, {"each next visit": table}, 0.95)
    assert finding in found[0]
    assert f"off by {miss} on average against 2" in found[0]
    assert found[1] is None if caution is None else caution in found[1]
