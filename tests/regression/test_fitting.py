import pytest

from hiergp.regression.fitting import FitOptions


@pytest.mark.parametrize(
    "arguments",
    [{}, {"method": "auto"}, {"seed": 0}, {"method": "nuts", "inducing": 50, "draws": 200}],
)
def test_options_give_back_the_arguments_that_differ_from_the_defaults(arguments):
    options = FitOptions.from_arguments(**{"method": "map", "chains": 4, **arguments})
    assert options.non_default_arguments() == arguments
