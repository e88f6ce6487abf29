"""GP-EDM's parameters: their default priors, and what `fixed` and `priors` may say of them."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from hiergp.errors import SettingError, in_words, require_between
from hiergp.gp.parameters import Parameters
from hiergp.gp.priors import Beta, HalfNormal, Prior, PriorOrValue

if TYPE_CHECKING:
    from hiergp.edm.gpedm.model import GPEDM

# The priors that GPEDM really optimises: it reports a variance of π/2 for phi, and uses π/4.
DEFAULT_PRIORS: dict[str, Prior] = {
    "phi": HalfNormal(math.sqrt(math.pi / 4)),
    "ve": Beta(2, 2, upper=5),
    "sigma2": Beta(2, 2, upper=5),
    "rho": Beta(2, 2),
}


def prior_or_value(model: "GPEDM", name: str) -> PriorOrValue:
    """A parameter's fixed value or prior. 'phi' stands for every phi that is not named."""
    given: dict[str, Any] = {**(model.priors or {}), **(model.fixed or {})}
    if isinstance(model.rho, Real):
        given["rho"] = model.rho
    family = name.partition(".")[0]
    aliases = (name, name.removesuffix("_0"), family)
    return next((given[key] for key in aliases if key in given), DEFAULT_PRIORS[family])


def require_parameters(model: "GPEDM", predictors: Sequence[str]) -> None:
    """Refuse names in `fixed` and `priors` that the model does not have."""
    known = [*(f"phi.{name}" for name in predictors), "ve", "sigma2", "rho", "phi"]
    aliases = {*known, *(name.removesuffix("_0") for name in known)}
    given = [*(model.fixed or {}), *(model.priors or {})]
    if "observation_noise" in given:
        raise SettingError(
            "fixed and priors are for the model with exact lags, which has no observation_noise. "
            "Take the parameters from a fit with observation_noise=0."
        )
    if unknown := [repr(name) for name in given if name not in aliases]:
        raise SettingError(
            f"There is no parameter {in_words(unknown)}. The parameters are "
            f"{in_words(known[:-1], most=12)}."
        )


def check_fixed_and_priors(model: "GPEDM") -> None:
    fixed = dict(model.fixed or {}) | ({"rho": model.rho} if isinstance(model.rho, Real) else {})
    for name, value in fixed.items():
        ends = {"rho": (0, 1), "phi": (0,)}.get(name.partition(".")[0], ())
        if value not in ends:
            require_between(f"The fixed {name}", value, 0, 1 if name == "rho" else math.inf)
    for name, prior in (model.priors or {}).items():
        if not isinstance(prior, Prior) or prior.support[0] < 0:
            raise SettingError(f"{name} needs a prior on positive numbers, not {prior!r}.")
        if name == "rho" and prior.support[1] > 1:
            raise SettingError("rho lies between 0 and 1, so its prior must be a Beta.")
    if model._chooses_E and any(
        name.startswith("phi.") for name in [*fixed, *(model.priors or {})]
    ):
        raise SettingError("A phi is named, so the lags must be known. Give E.")


def phi_names(parameters: Parameters) -> list[str]:
    """The inverse squared lengthscales, one for each predictor in turn."""
    return [name for name in parameters.names if parameters.roles[name] == "inverse_lengthscale"]
