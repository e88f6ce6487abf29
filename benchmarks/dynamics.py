"""GP-EDM beside scikit-learn on one core: python benchmarks/dynamics.py [exact [ROWS ...] | long].

The series is the noisy Hastings-Powell food chain, with E = 5 and tau = 2. scikit-learn fits a
constant times an anisotropic RBF plus white noise, to lags that are already built and scaled; ours
starts from the data frame. Nothing is compiled on either side.
"""

from timing import seconds, show, use_one_core

use_one_core()

import resource
import sys
import warnings

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import hiergp as hg
from hiergp.edm.results import step_model_of

MODEL = hg.GPEDM(y="X", time="time", E=5, tau=2, transform=None, observation_noise=0)
LAGGED = 10
STARTS = {
    "its own": ConstantKernel() * RBF(np.ones(5)) + WhiteKernel(),
    "our": ConstantKernel(1.0) * RBF(np.full(5, 5**0.5)) + WhiteKernel(0.1),
}


def peer_seconds(data, start, repeats=1):
    table = hg.lags(data, "X", time="time", E=5, tau=2).dropna().drop(columns="time")
    table = ((table - table.mean()) / table.std()).to_numpy()
    peer = GaussianProcessRegressor(STARTS[start], copy_X_train=False)
    with warnings.catch_warnings(action="ignore"):
        return seconds(lambda: peer.fit(table[:, 1:], table[:, 0]), repeats)[0]


def exact(*sizes):
    MODEL.fit(hg.simulate.hastings_powell(100)).cross_validate("loo")
    rows = []
    for size in map(int, sizes or (200, 300, 500, 700, 1000, 2000)):
        times = []
        for seed in range(41, 51 if size <= 700 else 44):
            data = hg.simulate.hastings_powell(size + LAGGED, seed=seed)
            ours, fit = seconds(lambda data=data: MODEL.fit(data))
            assert fit.convergence()["converged"].all()
            loo = seconds(lambda fit=fit: fit.cross_validate("loo"))[0]
            times.append(
                [ours, loo, *(peer_seconds(data, s, 3 if size <= 200 else 1) for s in STARTS)]
            )
        ours, loo, *peers = np.mean(times, axis=0)
        row = {"rows": size, "fit (s)": ours, "leave-one-out (s)": loo}
        for start, peer in zip(STARTS, peers, strict=True):
            row |= {f"scikit-learn from {start} start (s)": peer, f"ratio, {start}": peer / ours}
        rows.append(row)
    show(rows)


def long(*sizes):
    rows = []
    for size in map(int, sizes or (10_000, 100_000, 1_000_000, 5000)):
        data = hg.simulate.hastings_powell(size + 3000, seed=24)
        train, test = data[:size], data[size:]
        took, fit = seconds(lambda train=train: MODEL.fit(train), 1)
        row = {
            "rows": size,
            "fit (s)": took,
            "inducing points": len(step_model_of(fit).gp.inducing_x),
        }
        row["peak (GB)"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        rival = MODEL.fit(train if size <= 5000 else train[-2000:], solver="exact")
        for name, each in (("", fit), ("exact ", rival)):
            scores = hg.score(each.predict(test)).loc["model"]
            row |= {f"{name}{key}": f"{scores[key]:.4f}" for key in ("r2", "coverage")}
        rows.append(row)
    show(rows)
    print("The exact fit is to all 5,000 rows, or else to the last 2,000.")


def peer():
    took = peer_seconds(hg.simulate.hastings_powell(3000 + LAGGED, seed=24), "our")
    print(f"scikit-learn on 3,000 rows: {took:.1f} s")


if __name__ == "__main__":
    {"exact": exact, "long": long, "peer": peer}[(sys.argv[1:] or ["exact"])[0]](*sys.argv[2:])
