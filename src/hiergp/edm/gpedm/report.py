"""The overview and report of a fitted GP-EDM model."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from hiergp.edm.gpedm.bifurcation import no_effect_caution
from hiergp.edm.gpedm.features import DIFFERENCE
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.parameters import noise_sds
from hiergp.edm.gpedm.model_choice import needs_exact_lags
from hiergp.edm.gpedm.one_step import GPOneStep
from hiergp.edm.gpedm.relevance import CLEAR_Z, DROPPED_BELOW, LIKELY_Z, NONLINEAR_FROM
from hiergp.edm.gpedm.results import GPEDMFit, PlotKind
from hiergp.edm.gpedm.stability import trend_caution
from hiergp.edm.nonlinearity import nonlinearity_finding
from hiergp.edm.report import (
    choice_text,
    edm_overview,
    fit_section,
    jacobian_sections,
    scaling_cautions,
    skill_sections,
)
from hiergp.errors import in_words
from hiergp.report.content import Overview, Section

_MAX_RESPONSES_DESCRIBED = 3  # more get one sentence on their links, not several each


def overview(fit: GPEDMFit) -> Overview:
    return edm_overview(fit, "GP-EDM", findings(fit), cautions(fit), choices(fit))


def sections(fit: GPEDMFit) -> Iterator[Section]:
    yield from skill_sections(fit)
    if _is_latent(fit):
        yield states_section(fit)
    yield fit_section(fit)
    yield from jacobian_sections(fit)
    yield Section(
        "relevance",
        "Relevance of each predictor",
        "The typical slope along each predictor, in standard deviations."
        if _is_latent(fit)
        else "phi is near zero for a predictor with little effect, and large where the response "
        "bends sharply along it.",
        figure=partial(fit.plot, "relevance"),
    )
    yield Section(
        "conditionals",
        "Conditional responses",
        f"The next value of {fit._step_models[0].target} along each of the most relevant "
        "predictors, with the others at their means. The bands leave out the noise.",
        figure=partial(fit.plot, "conditional"),
    )
    varied = fit.model.group_covariates or isinstance(fit.model.rho, str | dict | pd.DataFrame)
    if varied and len(fit._panel_index.groups) <= 200:
        table = fit.correlations(fit._step_models[0].target)
        caption = "rho is 1 for groups with the same dynamics, and 0 for unrelated ones."
        figure = partial(fit.plot, "correlations")
        yield Section("rho", "Likeness of the groups", caption, table, figure, show_table=False)


def states_section(fit: GPEDMFit) -> Section:
    table = fit.states()
    return Section(
        "states",
        "The true values",
        "The estimated truth at every step, with a 95% interval. Dots are the observations.",
        table,
        partial(fit.plot, "states", table=table),
        show_table=False,
    )


def cautions(fit: GPEDMFit) -> list[str]:
    if _is_latent(fit):
        return []
    found = [] if fit.model.scaling == "auto" else scaling_cautions(fit, fit.model.scaling)
    for step_model in fit._step_models:
        prefix = f"{step_model.target}: " if len(fit._step_models) > 1 else ""
        found += [prefix + caution for caution in step_model.gp.cautions()]
    return found


def stability_sections(fit: GPEDMFit, seed: int | None = 0) -> Iterator[Section]:
    exponents, local = fit.lyapunov(seed=seed), fit.stability(seed=seed)
    verdicts = exponents["verdict"].value_counts()
    counted = [
        f"{word} in {n} groups" if len(exponents) > 1 else word for word, n in verdicts.items()
    ]
    trend = trend_caution(fit._panel, fit.model._targets)
    verdict = f"By their Lyapunov exponent the dynamics are {in_words(counted)}."
    yield Section(
        "lyapunov",
        "The largest Lyapunov exponent",
        "The rate for each step at which nearby states part. Above zero is chaos.",
        exponents,
        finding=None if trend else verdict,
        caution=trend,
    )
    caption = "Where the largest eigenvalue is below 1 in size, a small disturbance fades."
    figure = partial(fit.plot, "stability", table=local)
    yield Section("stability", "Local stability", caption, local, figure, show_table=False)


def bifurcation_section(fit: GPEDMFit, driver: str) -> Section:
    table = fit.bifurcation(driver)
    return Section(
        "bifurcation",
        "The long run",
        f"Where the fitted map settles, without noise, when {driver} is held steady.",
        table,
        partial(fit.plot, "bifurcation", driver=driver, table=table),
        show_table=False,
        caution=no_effect_caution(fit, driver),
    )


def conditional_section(
    fit: GPEDMFit, predictors: list[str], at: dict[str, float] | None
) -> Section:
    kind: PlotKind = "conditional" if len(predictors) == 1 else "surface"
    return Section(
        "conditional",
        "The response asked for",
        "The other predictors are held at their means, or where --at puts them.",
        fit.conditional(predictors, at=at),
        partial(fit.plot, kind, predictors=predictors, at=at),
        show_table=False,
    )


def findings(fit: GPEDMFit) -> list[str]:
    few = len(fit._step_models) <= _MAX_RESPONSES_DESCRIBED
    found = [nonlinearity_finding(fit.nonlinearity())]
    found += (
        [_dependence(fit, step_model) for step_model in fit._step_models] if few else _links(fit)
    )
    if few and not fit.model.group_covariates:
        found += _group_similarity(fit)
    if _is_latent(fit):
        found += [_noises(fit, step_model) for step_model in fit._step_models] if few else []
    elif fit.model.x_transform is None and (skewed := _skewed_predictors(fit)):
        found.append(
            f"A few large values of {in_words(skewed)} dwarf the rest. If they are counts, "
            "predictions usually improve with x_transform set to 'log1p'."
        )
    return found


def choices(fit: GPEDMFit) -> dict[str, str]:
    model = fit.model
    predictors = choice_text(fit, partial(_predictors, fit), automatic=model._chooses_E)
    grouped = bool(fit._panel_index.groups.columns)
    scaling = choice_text(
        fit,
        lambda x: "local" if x.is_local else "global",
        automatic=grouped and model.scaling == "auto",
    )
    scaling = "none" if model.scaling in ("none", None) else scaling
    own = _latent_choices(fit) if _is_latent(fit) else _exact_choices(fit)
    return {"predictors": predictors, "transform": own.pop("transform"), "scaling": scaling} | own


def _latent_choices(fit: GPEDMFit) -> dict[str, str]:
    automatic = fit.model.transform == "auto"
    return {
        "transform": choice_text(fit, lambda x: x.posterior.scale.transform, automatic=automatic),
        "scale of the lags": choice_text(
            fit, lambda x: "raw" if x.posterior.raw else "transformed"
        ),
        "observation error": choice_text(fit, _observation_model),
        "method": "state-space model",
        "weights": choice_text(fit, _weights),
        "roles": "dropped if the slope is not clearly other than zero. The effect is the typical "
        "slope, in standard deviations",
    }


def _weights(step_model: LatentOneStep) -> str:
    walk, gp = step_model.posterior.walk_weight, step_model.posterior.nonlinear_weight
    return f"random walk {walk:.0%}, linear {max(1 - walk - gp, 0):.0%}, GP {gp:.0%}"


def _observation_model(step_model: LatentOneStep) -> str:
    if step_model.predictors.cv is not None:
        return "known"
    return (
        "Poisson counts, with further error" if step_model.posterior.scale.counting else "estimated"
    )


def _exact_choices(fit: GPEDMFit) -> dict[str, str]:
    model, setting = fit.model, needs_exact_lags(fit.model, fit._options)
    choices = {
        "transform": choice_text(
            fit, lambda step_model: step_model.response, automatic=model.transform == "auto"
        ),
        "observation error": f"left out, because of {setting}" if setting else "none found",
        "solver": choice_text(fit, lambda step_model: step_model.gp.solver_name()),
    }
    if any(step_model.features.logs_lags for step_model in fit._step_models):
        choices["scale of the lags"] = choice_text(
            fit, lambda step_model: "transformed" if step_model.features.logs_lags else "raw"
        )
    if len(fit._step_models) <= _MAX_RESPONSES_DESCRIBED:
        choices["method"] = choice_text(fit, lambda step_model: step_model.gp.method())
    if any(step_model.blend for step_model in fit._step_models):
        share = choice_text(
            fit, lambda step_model: f"{step_model.blend:.0%}", automatic=model.blend == "auto"
        )
        choices["weight of the linear model"] = share
    if model.linear_prior:
        choices["linear prior"] = f"{model.linear_prior}, so the first predictor is never dropped"
    choices["roles"] = (
        f"dropped if the mode of phi < {DROPPED_BELOW}, near-linear below {NONLINEAR_FROM}, "
        "else nonlinear. A straight line needs almost no phi, so read the effect too: the "
        "typical slope, in standard deviations"
    )
    return choices


def _is_latent(fit: GPEDMFit) -> bool:
    return isinstance(fit._step_models[0], LatentOneStep)


def _predictors(fit: GPEDMFit, step_model: GPOneStep | LatentOneStep) -> str:
    if len(fit._step_models) > 1 and fit.model._chooses_E:
        column = fit.model._embedded[-1]
        return f"E = {sum(lag.column == column for lag in step_model.named_lags.values())}"
    return in_words(list(step_model.phi.index), most=12)


def _noises(fit: GPEDMFit, step_model: LatentOneStep) -> str:
    (process, error), low, high = (noise_sds(step_model, p) for p in (0.5, 0.025, 0.975))
    transform = step_model.posterior.scale.transform
    logged = transform.power == 0
    scale = "" if transform.power in (0, 1) else f", on the {transform} scale"

    def size(*sds: float) -> str:
        """One sd, or one with its interval."""
        as_factor = logged and max(sds) >= 1
        first, *ends = (
            f"{np.exp(sd):.1f}" if as_factor else f"{sd:.0%}" if logged else f"{sd:.2g}"
            for sd in sds
        )
        text = f"a factor of {first}" if as_factor else first
        return f"{text} ({' to '.join(ends)})" if len(set(ends)) > 1 else text

    beyond = ", beyond that of counting," if step_model.posterior.scale.counting else ""
    return (
        f"The observation error of {step_model.target}{beyond} is about "
        f"{size(error, low[1], high[1])}, and the process noise about {size(process)} "
        f"a step{scale}."
    )


def _dependence(fit: GPEDMFit, step_model: GPOneStep | LatentOneStep) -> str:
    clear = list(fit._relevance[step_model.target].query(f"z > {LIKELY_Z}").index)
    growth = step_model.response.growth if isinstance(step_model, GPOneStep) else None
    kind = {None: "next value", DIFFERENCE: "change"}.get(growth, "growth rate")
    subject = f"The {kind} of {step_model.target}"
    if not clear:
        return f"{subject} shows no clear dependence on its predictors."
    return f"{subject} depends on {in_words(clear)}."


def _group_similarity(fit: GPEDMFit) -> list[str]:
    found = []
    for step_model in fit._step_models:
        if isinstance(step_model, LatentOneStep):
            params = {"rho": step_model.posterior.rho} if step_model.posterior.sigma2 else {}
        else:
            params = dict(step_model.gp.params)
        if "rho" in params and np.sum(np.bincount(fit._panel.group) > len(step_model.lags)) > 1:
            rho, of = params["rho"], f" in {step_model.target}" if len(fit._step_models) > 1 else ""
            alike = (
                "much the same" if rho > 0.8 else "related" if rho > 0.4 else "largely different"
            )
            found.append(f"The groups follow {alike} dynamics{of} (rho {rho:.2f} out of 1).")
    return found


def _links(fit: GPEDMFit) -> list[str]:
    """The clear effects of one response on another, strongest first."""
    targets = fit.model._targets
    effects: dict[str, float] = {}
    for step_model in fit._step_models:
        for name, lag in step_model.named_lags.items():
            own, source = fit._relevance[step_model.target].loc[name], lag.column
            if own.z > CLEAR_Z and source in targets and source != step_model.target:
                link = f"{source} on {step_model.target}"
                effects[link] = max(own.effect, effects.get(link, 0))
    count = f"{len(effects)} of the {len(targets) * (len(targets) - 1)} effects"
    strongest = in_words(sorted(effects, key=lambda link: -effects[link])[:3])
    if not effects:
        return ["No response has a clear effect on another."]
    return [f"{count} of one response on another are clear, led by {strongest}."]


def _skewed_predictors(fit: GPEDMFit) -> list[str]:
    columns = {name: fit._panel.columns[name] for name in fit.model._sources}
    return [
        name
        for name, values in columns.items()
        if np.nanmin(values) >= 0 and np.nanmax(values) > 30 * np.nanmedian(values) > 30
    ]
