import pytest
from trajectories.cohorts import TWO_ARMS

import hiergp as hg
from hiergp.kernels import RBF, Brownian, Constant
from hiergp.priors import HalfNormal, LogNormal


@pytest.fixture(autouse=True, scope="package")
def one_core():
    with hg.parallel.using(cores=1):
        yield


@pytest.fixture(scope="package")
def model():
    """Builds a model of the simulator's columns, with no automatic choice to wait for."""

    def build(**settings):
        usual = {"y": "volume", "time": "time", "group": "patient", "transform": "log"}
        usual["individual"] = Constant() + RBF()
        return hg.TrajectoryGP(**usual | settings)

    return build


@pytest.fixture(scope="package")
def classic():
    return {
        "population": RBF(LogNormal(25, 0.25), HalfNormal(0.1)),
        "individual": RBF(LogNormal(20, 0.25), HalfNormal(0.1)),
        "noise": HalfNormal(1.0),
    }


@pytest.fixture(scope="package")
def trial():
    """Data and truth of two arms that regrow at different rates."""
    return hg.simulate.tumours.with_truth(24, 11, arms={"control": 1, "treated": 0.6}, seed=3)


@pytest.fixture(scope="package")
def trial_fit(model, trial):
    return model(arm="arm").fit(trial[0], seed=1)


@pytest.fixture(scope="package")
def random_walk_fit(model):
    return model(arm="arm", individual=Constant() + Brownian()).fit(TWO_ARMS, method="map")
