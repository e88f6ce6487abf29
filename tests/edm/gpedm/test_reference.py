"""Against the stored output of the R package GPEDM 0.0.0.9010, apart from its known faults."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import shared

import hiergp as hg
from hiergp.edm.results import step_model_of
from hiergp.priors import HalfNormal

PLAIN = [
    "fixedpars_all", "fixedpars_some", "forecast_groups", "forecast_single", "iter_groups",
    "iter_single", "lake_zurich", "linprior_global", "linprior_local", "missing_values",
    "modeprior", "multivariate_e_tau", "rhofixed", "scaling_global", "scaling_none", "seq_groups",
    "shrimp", "shrimp_rhomatrix", "trawl_rhomatrix", "tutorial_custom_lags", "tutorial_e_tau",
    "tutorial_multivariate", "tutorial_thetalog", "variable_step", "variable_step_augmented",
]  # fmt: skip
FISH = [
    "fish", "fish_gr1", "fish_gr2", "fish_gr2_linprior_msy", "fish_groups_fixed_b_msy",
    "fish_groups_separate_b", "fish_groups_shared_b", "fish_log", "fish_origin_msy",
]  # fmt: skip
TRANSFORMS = {"log": "log", "gr1": "growth", "gr2": "escapement_growth"}


class Case:
    def __init__(self, name):
        stored = json.loads(shared(f"reference/gpedm/{name}.json").read_text())
        self.pars, self.stats, self.tables = stored["pars"], stored["stats"], stored["tables"]
        self.predictions, self.settings = stored["predictions"], stored["settings"]
        self.prepare = self.settings.get("prepare", {})
        self.time = self.settings.get("time", ["year", "month"])
        data = pd.read_csv(shared(f"data/{stored['data']}"))
        for column in self.prepare.get("log", []):
            data[column] = np.log(data[column])
        for column, rows in self.prepare.get("missing", {}).items():
            data.loc[rows, column] = np.nan
        self.train, self.test = (self._part(data, stored, part) for part in ("train", "test"))

    def _part(self, data, stored, part):
        if times := self.prepare.get(f"{part}_time"):
            return data[data[self.time].between(*times)]
        first, last = stored[f"{part}_rows"] or (0, len(data))
        return data.loc[first:last]

    def model(self, pinned, **changes):
        given = self.settings
        settings = {"y": given["y"], "time": self.time, "group": given.get("pop")}
        settings |= {"scaling": given["scaling"], "transform": TRANSFORMS.get(given.get("ytrans"))}
        settings |= {"linear_prior": given.get("linprior"), "rho": given.get("rhomatrix")}
        settings |= self._lags() | {"fixed": self._fixed(pinned)}
        settings["priors"] = {"phi": HalfNormal(math.sqrt(self.phi_variance))}
        if "augdata" in given:
            settings["augment"] = pd.DataFrame(given["augdata"])
        if "m" not in given:
            return hg.GPEDM(**settings | changes)
        free = given.get("bfixed", "shared" if given.get("bshared", True) else "group")
        settings["catchability"] = self.pars["b"] if pinned else free
        return hg.Fishery(catch="Catch", **settings | changes)

    @property
    def phi_variance(self):
        return 4 ** (self.settings.get("modeprior", 1) - 1) * math.pi / 4

    def _lags(self):
        given = self.settings
        if self.prepare.get("makelags", {}).get("vtimestep"):
            return {"E": 2, "variable_step": True}
        if "E" in given:
            return {"x": given.get("x"), "E": given["E"], "tau": given["tau"]}
        chosen = {}
        for name in given.get("x", []):
            chosen.setdefault(name.rpartition("_")[0], []).append(int(name.rpartition("_")[2]))
        return {"x": chosen} if chosen else {}

    def _fixed(self, pinned):
        values = {f"phi.{name}": phi for name, phi in self.pars["phi"].items()}
        values |= {name: self.pars[name] for name in ("ve", "sigma2", "rho")}
        if pinned:
            return values
        held = zip(values, self.settings.get("fixedpars", []), strict=False)
        rho = {"rho": self.pars["rho"]} if "rhofixed" in self.settings else {}
        return {name: value for name, value in held if value is not None} | rho

    def objective(self, fit):
        """GPEDM's log posterior, which has no constants and counts fixed parameters too."""
        params, gp = fit.params, step_model_of(fit).gp
        shares = np.array(
            [params["ve"] / 4.9999, params["sigma2"] / 4.9999, params.get("rho", 0.5)]
        )
        prior = -(params.filter(like="phi.") ** 2).sum() / (2 * self.phi_variance)
        constant = len(gp.y) * math.log(math.tau) / 2
        return gp.log_likelihood + constant + prior + np.log(shares * (1 - shares)).sum()


def numbers(values):
    return np.array(values, dtype=float)


def ours(case, fit, method):
    """Our table for one of GPEDM's methods, and our Jacobian where there is one."""
    scheme, _, radius = method.partition("_excl")
    if method == "insample":
        return fit.fitted(), fit.jacobian()
    if method == "newdata":
        return fit.predict(case.test), fit.jacobian(case.test)
    if method == "forecast" and fit.model.variable_step:  # it takes one long step to each time
        return fit.predict({"Time": case.predictions[method]["time"]}), None
    if method == "forecast":
        return fit.forecast(len(set(case.predictions[method]["time"]))), None
    exclude = int(radius or 0)
    slopes = None if scheme == "sequential" else fit.jacobian(held_out=scheme, exclude=exclude)
    return fit.cross_validate(scheme, exclude=exclude), slopes


@pytest.mark.parametrize("name", PLAIN + FISH)
def test_predictions_at_its_parameters(name):
    case = Case(name)
    fit = case.model(pinned=True).fit(case.train)
    logged, lined = "ytrans" in case.settings, "linprior" in case.settings
    for method, theirs in case.predictions.items():
        # Its exclusion radius counts rows, so it reaches too far across gaps.
        if method.startswith(("iter", "seq_")) or method == "seq" or method == "loo_excl3":
            continue
        table, slopes = ours(case, fit, method)
        mean, sd = numbers(theirs["mean"]), numbers(theirs["sd"])
        known = ~np.isnan(mean)
        if method.startswith(("loo", "lto", "sequential")):
            known &= table["observed"].notna().to_numpy()
        assert_allclose(table["median" if logged else "mean"][known], mean[known], 1e-6, 1e-6)
        if method == "sequential":  # its sd at the first time lacks a square root
            known &= numbers(theirs["time"]) > np.min(numbers(theirs["time"])[known])
        if lined and not logged:  # it leaves out the line's uncertainty
            assert (table["sd"][known] >= sd[known] - 1e-9).all()
            assert_allclose(table["sd"][known], sd[known], rtol=0.1)
        elif not logged:
            assert_allclose(table["sd"][known], sd[known], 1e-6, 1e-6)
        for predictor, gradient in ({} if lined else theirs["gradient"]).items():
            if predictor.startswith(("Tdiff", "escapement")) or slopes is None:
                continue
            own = slopes[slopes["source"] + "_" + slopes["lag"].astype(str) == predictor]
            keys = fit._panel_index.columns
            aligned = table[keys].merge(own, on=keys, how="left")["mean"]
            assert_allclose(aligned[known], numbers(gradient)[known], 1e-6, 1e-6)


@pytest.mark.parametrize("name", PLAIN[1:] + FISH)
def test_the_optimum_is_as_good_as_its_polished_one(name):
    case = Case(name)
    changes = {"catchability": case.pars["b"]} if name in FISH else {}
    fit = case.model(pinned=False, **changes).fit(case.train)
    assert fit.convergence()["converged"].all()
    assert case.objective(fit) > case.stats["polished"]["objective"] - 0.002


def test_restarts_find_the_hidden_mode():
    case = Case("tutorial_multivariate")
    fit = case.model(pinned=False).fit(case.train, restarts=3)
    assert case.objective(fit) > case.stats["polished"]["best_objective_found"] - 0.002


@pytest.mark.parametrize("name", ["tutorial_thetalog", "shrimp"])
def test_scores(name):
    case = Case(name)
    table = case.model(pinned=True).fit(case.train).cross_validate("loo")
    theirs, group = case.stats["loo"], case.settings["pop"]
    scores = hg.score(table, within=group).loc["model", ["r2", "rmse", "r2_centred", "r2_scaled"]]
    assert_allclose(scores, [theirs[key] for key in ("R2", "rmse", "R2centered", "R2scaled")], 1e-6)
    by_group = hg.score(table, by=group).xs("model", level="method")
    assert_allclose(by_group["r2"], list(theirs["R2pop"].values()), 1e-6)


@pytest.mark.parametrize("name", ["iter_single", "iter_groups"])
def test_the_skeleton_is_its_iteration(name):
    case = Case(name)
    theirs = case.predictions["iter"]
    path = case.model(pinned=True).fit(case.train).skeleton(len(set(theirs["time"])))
    assert_allclose(path.sort_values("Time", kind="stable")["value"], theirs["mean"], atol=1e-6)


def test_refits_at_each_new_time():
    case = Case("seq_groups")
    table = case.model(pinned=False).fit(case.train).predict(case.test, refit=True)
    assert_allclose(
        table.sort_values("Time", kind="stable")["mean"], case.predictions["seq"]["mean"], atol=1e-3
    )


@pytest.mark.parametrize("name", ["shrimp_rhomatrix", "trawl_rhomatrix"])
def test_pairwise_rho_and_its_repair(name):
    case = Case(name)
    pairwise = pd.DataFrame(case.tables["rho_pairwise"]).set_index("group")
    fit = case.model(pinned=False, rho="pairwise").fit(case.train)
    raw = fit.correlations(repaired=False).loc[pairwise.index, pairwise.index]
    assert np.median(np.abs(raw.to_numpy() - pairwise.to_numpy())) < 0.005
    repaired = case.model(pinned=True, rho=pairwise).fit(case.train).correlations()
    expected = pd.DataFrame(case.settings["rhomatrix"]).loc[repaired.index, repaired.index]
    assert_allclose(repaired, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["tutorial_thetalog", "linprior_local"])
def test_conditional_responses(name):
    case = Case(name)
    fit, theirs = case.model(pinned=True).fit(case.train), pd.DataFrame(case.tables["conditionals"])
    for predictor in case.pars["phi"]:
        for group, rows in theirs.groupby("pop"):
            ends = rows[predictor].iloc[[0, -1]]
            table = fit.conditional(predictor, group=group, values=np.linspace(*ends, 25))
            assert_allclose(table["mean"], rows[f"{predictor}_yMean"], atol=1e-6)
            assert_allclose(fit.conditional(predictor, group=group)[predictor].max(), ends.max())


@pytest.mark.parametrize("name", ["linprior_global", "linprior_local"])
def test_the_jacobian_includes_the_line(name):
    case = Case(name)
    slopes = case.model(pinned=True).fit(case.train).jacobian(case.test).query("lag == 1")
    theirs = numbers(case.predictions["newdata"]["gradient"]["Abundance_1"])
    line = np.repeat(np.resize(case.tables["linprior"]["slope"], 2), len(slopes) // 2)
    assert_allclose(slopes["mean"], theirs[~np.isnan(theirs)] + line, atol=1e-6)


def test_lags_with_variable_steps():
    case = Case("variable_step")
    table = hg.lags(case.train, "X", time="Time", E=2, variable_step=True, forecast=3)
    theirs = pd.concat([pd.DataFrame(case.tables[key]) for key in ("lags", "forecast_lags")])
    columns = ["Time", "X_1", "X_2", "Tdiff_1", "Tdiff_2"]
    assert_allclose(table[columns], theirs[columns].astype(float))


@pytest.mark.parametrize("name", ["forecast_single", "forecast_groups"])
def test_lags_of_forecast_rows(name):
    case = Case(name)
    made, theirs = case.prepare["makelags"], pd.DataFrame(case.tables["forecast_lags"])
    settings = {"time": "Time", "group": made.get("pop"), "E": made["E"], "tau": made["tau"]}
    table = hg.lags(case.train, made["y"], forecast=True, **settings).tail(len(theirs))
    columns = theirs.select_dtypes("number").columns
    assert_allclose(table[columns], theirs[columns])


@pytest.mark.parametrize(
    "name", ["fish", "fish_log", "fish_gr1", "fish_groups_separate_b", "fish_groups_shared_b"]
)
def test_catchability(name):
    case = Case(name)
    theirs = case.pars["b"]
    found = case.model(pinned=False).fit(case.train).catchability
    assert_allclose(found, list(theirs.values()) if isinstance(theirs, dict) else theirs, rtol=0.02)


@pytest.mark.parametrize(
    "name", ["fish_origin_msy", "fish_groups_fixed_b_msy", "fish_gr2_linprior_msy"]
)
def test_yields(name):
    case = Case(name)
    theirs = pd.DataFrame(case.tables["msy"])
    table = case.model(pinned=True).fit(case.train).yields(theirs["hrate"], paths=None)
    settled = theirs["hrate"].between(0.7, 0.86)  # below these the map is chaotic
    assert_allclose(table["mean"][settled], theirs["catch"][settled], rtol=1e-4)
