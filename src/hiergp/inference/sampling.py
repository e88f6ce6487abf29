"""From a density and its mode to a posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.memory import require_memory
from hiergp._utils.records import Record
from hiergp.errors import require_between, require_choice, require_count
from hiergp.inference.diagnostics import MAX_SURROGATE_ERROR, surrogate_error
from hiergp.inference.metropolis import Chains, run_metropolis
from hiergp.inference.metropolis_proposal import Proposal
from hiergp.inference.nuts import Nuts
from hiergp.inference.optimize import Laplace, laplace_cov_factor
from hiergp.inference.posterior import Posterior
from hiergp.inference.profile_likelihood import along_ridges
from hiergp.inference.target import Target

Method: TypeAlias = Literal["auto", "nuts", "map"]

_DEFAULT_DRAWS = 1000
_CHECKED_DRAWS = 50  # they give a surrogate's error to about 10%
_MAX_CHAINS = 1000
_MAX_TOTAL_DRAWS = 2_000_000
_MAX_METROPOLIS_DIMENSION = 60  # in more, hardly any independent proposal is accepted


@dataclass(frozen=True)
class Sampling(Record, tag="sampling"):
    """How to sample. 'auto' runs independence Metropolis, and NUTS if that fails a check."""

    method: Method = "auto"
    chains: int = 4
    draws: int | None = None
    """For each chain. None means 1,000."""
    seed: int | None = None
    target_accept: float | None = None
    """For NUTS. None starts low, and raises it for another run if any draw diverges."""

    def __post_init__(self) -> None:
        require_choice("method", self.method, get_args(Method))
        require_count("chains", self.chains, most=_MAX_CHAINS)
        if self.draws is not None:
            require_count("draws", self.draws, least=10, most=_MAX_TOTAL_DRAWS // self.chains)
        if self.seed is not None:
            require_count("seed", self.seed, least=0)
        if self.target_accept is not None:
            require_between("target_accept", self.target_accept, 0, 1)

    def sample(
        self,
        target: Target,
        mode: FloatArray,
        cov_factor: FloatArray | None = None,
        other_modes: Sequence[Laplace] = (),
        surrogate: Callable[[], Target] | None = None,
    ) -> Posterior:
        """Draws from `target`, whose highest mode is at or near `mode`.

        `cov_factor` is a factor of the approximate covariance, by default from the curvature
        at `mode`. `other_modes` are lower ones that should not be missed.
        `surrogate` makes a cheaper density, which is sampled instead if it proves close enough.
        """
        rng = np.random.default_rng(self.seed)
        draws = self.draws or _DEFAULT_DRAWS
        require_memory(60.0 * self.chains * draws * len(mode), "Sampling", "Ask for fewer draws.")
        cov_factor = laplace_cov_factor(target, mode) if cov_factor is None else cov_factor
        pareto_k = None
        if self.method == "auto" and len(mode) <= _MAX_METROPOLIS_DIMENSION:
            modes = [Laplace(mode, cov_factor), *other_modes]
            if surrogate is not None:
                cheap = surrogate()
                chains = _metropolis(cheap, modes, self.chains, draws, rng)
                if chains.passed and (error := _error(cheap, target, chains)) < MAX_SURROGATE_ERROR:
                    return replace(_posterior(target, chains), surrogate_error=error)
            chains = _metropolis(target, modes, self.chains, draws, rng)
            if chains.passed:
                return _posterior(target, chains)
            pareto_k = chains.pareto_k
        # Where the curvature at the mode has whitened the posterior, little is left to adapt.
        whitened = pareto_k is None
        warm_up, accepts = (100, (0.65, 0.9, 0.98)) if whitened else (400, (0.93, 0.98))
        for accept in accepts if self.target_accept is None else (self.target_accept,):
            trace = Nuts(target, mode, cov_factor, draws, warm_up, accept).run(self.chains, rng)
            if not trace.diverging.any():
                break
        return Posterior(
            target.names, target.constrain(trace.draws), "nuts", trace.diverging, pareto_k
        )


def _metropolis(
    target: Target, modes: list[Laplace], chains: int, draws: int, rng: np.random.Generator
) -> Chains:
    proposal = Proposal.around([*modes, *along_ridges(target, modes[0])], target.groups)
    return run_metropolis(target, proposal, chains, draws, rng)


def _posterior(target: Target, chains: Chains) -> Posterior:
    values, shape = target.constrain(chains.points), chains.pareto_k
    return Posterior(
        target.names, values, "metropolis", pareto_k=shape, diagnostics=chains.diagnostics
    )


def _error(surrogate: Target, target: Target, chains: Chains) -> float:
    """At draws spread through the chains."""
    points = np.concatenate(chains.points)
    points = points[:: max(1, len(points) // _CHECKED_DRAWS)]
    return surrogate_error(surrogate.at_each(points), target.at_each(points))
