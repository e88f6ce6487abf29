"""What the simulators share: the way to the truth, and the layout of their tables."""

import functools
import inspect
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Generic, NamedTuple, ParamSpec, TypeAlias

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp.errors import SettingError, require_count

Arguments = ParamSpec("Arguments")
Truth: TypeAlias = dict[str, pd.DataFrame]
LazySimulation: TypeAlias = tuple[pd.DataFrame, Callable[[], Truth]]
"""The data, and how to work out the truth, which can be far larger."""

BURN_IN = 300  # steps, in which a map forgets its start


class Simulation(NamedTuple):
    """Simulated data, and what produced them.

    Attributes
    ----------
    data : pandas.DataFrame
        The table to fit.
    truth : dict of str to pandas.DataFrame
        Tables by name. `states` has the rows and columns of `data`, without measurement error.

    Examples
    --------
    >>> import hiergp as hg
    >>> data, truth = hg.simulate.ricker.with_truth(steps=20)
    >>> list(truth)
    ['states', 'jacobian']
    """

    data: pd.DataFrame
    truth: Truth


class Simulator(Generic[Arguments]):
    """Called, it returns the data. `with_truth` takes the same arguments."""

    def __init__(self, run: Callable[Arguments, LazySimulation]) -> None:
        self._run = run
        functools.update_wrapper(self, run)
        self.__signature__ = inspect.signature(run).replace(return_annotation=pd.DataFrame)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> pd.DataFrame:
        return self._run(*args, **kwargs)[0]

    def with_truth(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Simulation:
        """Simulate the same data, with the tables of what produced them.

        Parameters
        ----------
        *args, **kwargs
            The simulator's arguments.

        Returns
        -------
        Simulation
            The data and the true tables.
        """
        data, truth = self._run(*args, **kwargs)
        return Simulation(data, truth())


def checked_rng(seed: int | None, sizes: dict[str, int], **noises: float) -> np.random.Generator:
    """The random numbers of one simulation, once its sizes and noise levels are checked."""
    for name, size in sizes.items():
        require_count(name, size)
    for name, noise in noises.items():
        if not isinstance(noise, Real) or not 0 <= float(noise) < np.inf:
            raise SettingError(f"{name} must be a number of at least 0, not {noise!r}.")
    if seed is not None:
        require_count("seed", seed, least=0)
    cells = np.prod([float(size) for size in sizes.values()])
    require_memory(100 * cells, "This simulation", f"Lower {' or '.join(sizes)}.")
    return np.random.default_rng(seed)


def with_observation_noise(
    states: FloatArray, noise: float, rng: np.random.Generator
) -> FloatArray:
    """`states` with log-normal measurement error, whose median is 1."""
    return states * np.exp(noise * rng.standard_normal(states.shape))


def series_table(states: FloatArray, names: Sequence[str]) -> pd.DataFrame:
    """A row for each time from 1, and a column for each variable."""
    columns = dict(zip(names, states.T, strict=True))
    return pd.DataFrame({"time": np.arange(1, len(states) + 1), **columns})


def jacobian_table(jacobians: FloatArray, names: Sequence[str]) -> pd.DataFrame:
    """`jacobians[t, i, j]` is the effect of j in row t on i in the next row, which dates it."""
    steps, size = len(jacobians), len(names)
    return pd.DataFrame(
        {
            "time": np.repeat(np.arange(2, steps + 2), size * size),
            "target": np.tile(np.repeat(names, size), steps),
            "source": np.tile(names, steps * size),
            "lag": 1,
            "value": jacobians.ravel(),
        }
    )


def stacked(tables: dict[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One table under another, told apart by `column`."""
    return pd.concat(tables, names=[column]).reset_index(column).reset_index(drop=True)
