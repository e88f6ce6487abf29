"""Prediction from the multilevel solver."""

from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.hierarchical.block_posterior import BlockPosterior
from hiergp.gp.hierarchical.inputs import NO_GROUP, CurveInputs
from hiergp.gp.hierarchical.multilevel_layout import CoefficientLayout, OuterTerm, level_number
from hiergp.gp.hierarchical.posterior import CovarianceReduction, JointPrediction


@dataclass(frozen=True, eq=False)
class MultilevelPosterior(BlockPosterior):
    """A curve depends on the data through its own rows, then its inner group, then everyone."""

    layout: CoefficientLayout

    def work_size(self, rows: int, times: int) -> int:
        rank = self.grams["inner"].shape[2]
        return super().work_size(rows, times) + self.layout.size * (4 * times + rank)

    def project(self, inputs: CurveInputs) -> JointPrediction:
        layout, (own, within_individual) = self.layout, self._individual_level(inputs)
        rank, sets = self.grams["inner"].shape[2], np.arange(len(inputs.time))
        inner = own[..., :rank]
        coefficients, cross = np.zeros((2, *own.shape[:-1], layout.size))
        coefficients[..., -1], first = own[..., -1], rank
        for term in layout.terms:
            group = layout.group(inputs, term)[:, 0]
            known = sets[group != NO_GROUP]
            place = np.s_[:, known[:, None], :, term.columns(group[known])]
            parts = own[..., first : first + term.size], self._term_cross(term, inputs)
            for whole, part in zip((coefficients, cross), parts, strict=True):
                whole[place] = part[:, known].transpose(1, 3, 0, 2)
            first += term.size

        group, inner_cross = inputs.group(layout.inner), self._level_cross(layout.inner, inputs)
        gap = inner_cross - inner * self._variances(layout.inner)
        step = gap @ self.grams["inner"][:, layout.places(inputs, layout.inner)[:, 0]]
        reductions = [
            within_individual,
            CovarianceReduction(group, inner_cross, inner),
            CovarianceReduction(group, inner + step[..., :rank], gap),
        ]
        coefficients += step[..., rank:]

        everyone = np.zeros_like(inputs.arm)
        gap = cross - _times(coefficients, self.priors["outer"])
        final = coefficients + _times(gap, self.grams["outer"])
        reductions.append(CovarianceReduction(everyone, cross, coefficients))
        reductions.append(CovarianceReduction(everyone, final, gap))
        return JointPrediction(self, inputs, final[..., -1], reductions)

    def _term_cross(self, term: OuterTerm, inputs: CurveInputs) -> FloatArray:
        """The prior covariance of an outer curve at the inputs with its coefficients."""
        if term.name == "population":
            return self._cross(term.name, inputs)[..., :-1]
        if term.name == "arm":
            return self._cross(term.name, inputs)[..., : len(self.points)] @ self.layout.arm_axes
        return self._level_cross(level_number(term.name), inputs)

    def _level_cross(self, level: int, inputs: CurveInputs) -> FloatArray:
        features = self.structure.levels[level].features(inputs.time)
        return features * (inputs.group(level) != NO_GROUP)[..., None] * self._variances(level)

    def _variances(self, level: int) -> FloatArray:
        parameters = self.structure.part(self.thetas, f"level {level}", 2)
        return self.structure.levels[level].variances(parameters)


def _times(vectors: FloatArray, matrices: FloatArray) -> FloatArray:
    """(draws, sets, times, size) by (draws, size, size), in one product for each draw."""
    return (vectors.reshape(len(vectors), -1, vectors.shape[-1]) @ matrices).reshape(vectors.shape)
