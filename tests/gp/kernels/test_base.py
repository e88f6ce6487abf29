import pytest

import hiergp as hg
from hiergp.kernels import RBF, Periodic


@pytest.mark.parametrize(
    "make", [lambda: RBF(hg.priors.Normal(2, 3)), lambda: Periodic(-1), lambda: 2 * RBF()]
)
def test_kernels_refuse_what_they_cannot_use(make):
    with pytest.raises(hg.SettingError):
        make()
