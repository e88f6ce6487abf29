"""Which model a fishery gets: the state-space model, or a GP on an index that is taken as exact."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hiergp.edm.gpedm.features import ESCAPEMENT_GROWTH

if TYPE_CHECKING:
    from hiergp.edm.fishery.model import Fishery

_GP_PARAMETERS = ("phi", "ve", "sigma2", "rho")


def exact_index_setting(model: "Fishery", options: Mapping[str, Any]) -> str | None:
    """The setting, if any, that only the GP on the exact index has."""
    lags = sorted(
        x.lag for x in model._lags(2 if model._chooses_E else None) if x.column == model.catch
    )
    named = {key.partition(".")[0] for key in [*(model.fixed or {}), *(model.priors or {})]}
    settings = {
        "observation_noise=0": model.observation_noise == 0,
        f"transform={model.transform!r}": model.transform != ESCAPEMENT_GROWTH,
        f"scaling={model.scaling!r}": model.scaling not in ("local", "auto"),
        f"linear_prior={model.linear_prior!r}": model.linear_prior != "local",
        "x_transform": model.x_transform is not None,
        "rho": model.rho is not None,
        "group_covariates": bool(model.group_covariates),
        "augment": model.augment is not False,
        "lags of the index other than 1, 2, ...": lags != list(range(1, len(lags) + 1)),
        "solver": "solver" in options,
        "inducing": "inducing" in options,
    } | {f"a value or prior for {name}": name in named for name in _GP_PARAMETERS}
    return next((name for name, given in settings.items() if given), None)
