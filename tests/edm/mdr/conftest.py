"""The network that the tests of MDR S-map fit."""

import pytest

import hiergp as hg


@pytest.fixture(scope="module")
def network():
    return hg.simulate.ricker_network(5, 100, seed=4)
