import numpy as np
import pandas as pd

import hiergp as hg


def test_tau_follows_the_autocorrelation():
    time = np.arange(400)
    wave = pd.DataFrame({"time": time, "y": np.sin(2 * np.pi * time / 60)})
    assert hg.suggest_tau(wave, "y", time="time").tau == 8  # cos(2π 8/60) = 0.67
    assert hg.suggest_tau(hg.simulate.ricker(100), "abundance", time="time").tau == 1
