"""Tumours that shrink under treatment and then regrow."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.errors import SettingError, require_between
from hiergp.simulate.base import (
    LazySimulation,
    Simulator,
    Truth,
    checked_rng,
    with_observation_noise,
)

_TYPICAL = {"initial": 100.0, "fraction": 0.9, "decay": 0.1, "growth": 0.025}
_BETWEEN_PATIENT_SD = {"initial": 0.2, "fraction": 0.3, "decay": 0.2, "growth": 0.12}


@Simulator
def tumours(
    individuals: int = 10,
    visits: int = 20,
    *,
    irregular: bool = False,
    days: float = 100.0,
    arms: Mapping[str, float | Mapping[str, float]] | None = None,
    dropout: float = 0.0,
    noise: float = 0.08,
    seed: int | None = 0,
) -> LazySimulation:
    """Simulate tumours that shrink under treatment and then regrow.

    The volume is V0 (f exp(-d t) + (1 - f) exp(g t)). Each patient's parameters vary about those
    of the arm: `initial` (V0 = 100), `fraction` (f = 0.9), `decay` (d = 0.1) and `growth`
    (g = 0.025).

    Parameters
    ----------
    individuals : int, default 10
        The number of patients.
    visits : int, default 20
        The number of visits planned for each.
    irregular : bool, default False
        Draw each patient's times uniformly. Otherwise they are evenly spaced and common to all.
    days : float, default 100
        The length of the study.
    arms : mapping, optional
        For each arm's name, a factor on g, or a mapping with typical values for any of the four
        parameters. Arms take patients in turn.
    dropout : float, default 0
        The chance of leaving after each visit.
    noise : float, default 0.08
        The standard deviation of log-normal measurement error.
    seed : int or None, default 0
        Equal seeds give equal data. None gives new data each time.

    Returns
    -------
    pandas.DataFrame
        Columns `patient`, `arm` (if there are arms), `time` and `volume`.
        ``tumours.with_truth(...)`` also returns `states`, and `individuals` and `typical` (a
        row for each arm), with the four parameters and the `nadir_time` and `nadir_volume`
        within the study.

    Examples
    --------
    >>> import hiergp as hg
    >>> table = hg.simulate.tumours(6, 5, arms={"control": 1, "treated": 0.6})
    >>> list(table.columns), len(table)
    (['patient', 'arm', 'time', 'volume'], 30)
    """
    sizes = {"individuals": individuals, "visits": visits}
    rng = checked_rng(seed, sizes, noise=noise, dropout=dropout)
    require_between("days", days)
    require_between("dropout", dropout, -1, 1)
    typical = _typical(arms)
    patients = _patients(typical, individuals, rng)
    times = np.broadcast_to(np.linspace(0, days, visits), (individuals, visits))
    if irregular:
        times = np.sort(rng.uniform(0, days, times.shape), axis=1)
    volumes = _volume(patients, times.T).T
    readings = with_observation_noise(volumes, noise, rng)
    seen = _attended(times.shape, dropout, rng)
    keys = patients.drop(columns=list(_TYPICAL)).iloc[np.nonzero(seen)[0]].reset_index(drop=True)

    def truth() -> Truth:
        return {
            "states": keys.assign(time=times[seen], volume=volumes[seen]),
            "individuals": _with_nadir(patients, days),
            "typical": _with_nadir(typical, days),
        }

    return keys.assign(time=times[seen], volume=readings[seen]), truth


def _typical(arms: Mapping[str, float | Mapping[str, float]] | None) -> pd.DataFrame:
    if arms is None:
        return pd.DataFrame([_TYPICAL])
    if not isinstance(arms, Mapping) or not arms:
        raise SettingError("arms must be like {'control': 1, 'treated': 0.6}.")
    rows = []
    for arm, effect in arms.items():
        if not isinstance(effect, Mapping):
            require_between(f"The factor for arm {arm!r}", effect)
            effect = {"growth": effect * _TYPICAL["growth"]}
        for name, value in effect.items():
            if name not in _TYPICAL:
                raise SettingError(f"An arm can set {', '.join(_TYPICAL)}, but not {name!r}.")
            require_between(name, value, 0, 1 if name == "fraction" else np.inf)
        rows.append({"arm": arm, **_TYPICAL, **effect})
    return pd.DataFrame(rows)


def _patients(typical: pd.DataFrame, count: int, rng: np.random.Generator) -> pd.DataFrame:
    patients = typical.iloc[np.arange(count) % len(typical)].reset_index(drop=True)
    patients.insert(0, "patient", np.arange(1, count + 1))
    for name, sd in _BETWEEN_PATIENT_SD.items():
        link, inverse_link = (logit, expit) if name == "fraction" else (np.log, np.exp)
        patients[name] = inverse_link(rng.normal(link(patients[name].to_numpy(dtype=float)), sd))
    return patients


def _attended(shape: tuple[int, ...], dropout: float, rng: np.random.Generator) -> BoolArray:
    stays = rng.random(shape) >= dropout
    stays[:, 0] = True
    return np.logical_and.accumulate(stays, axis=1)


def _volume(tumours: pd.DataFrame, times: FloatArray) -> FloatArray:
    """The volumes at `times`, whose last axis runs over the tumours."""
    initial, fraction, decay, growth = tumours[list(_TYPICAL)].to_numpy(dtype=float).T
    return initial * (fraction * np.exp(-decay * times) + (1 - fraction) * np.exp(growth * times))


def _with_nadir(tumours: pd.DataFrame, days: float) -> pd.DataFrame:
    _, fraction, decay, growth = tumours[list(_TYPICAL)].to_numpy(dtype=float).T
    time = np.clip((logit(fraction) + np.log(decay / growth)) / (decay + growth), 0, days)
    return tumours.assign(nadir_time=time, nadir_volume=_volume(tumours, time))
