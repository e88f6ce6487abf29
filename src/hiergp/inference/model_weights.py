"""The one rule that weighs candidate models, for every automatic choice."""

from typing import TypeVar

from hiergp._utils.arrays import FloatArray

_Evidence = TypeVar("_Evidence", float, FloatArray)

_EVIDENCE_POWER = 1 / 3  # readings are not the independent draws from a candidate that it assumes
READINGS_FOR_FULL_POWER = 70  # about the longest annual surveys; shorter ones lean on the prior


def log_weight(log_evidence: _Evidence, log_prior: _Evidence | float, readings: int) -> _Evidence:
    """The log of the prior probability times a power of the evidence.

    No candidate is the truth, and the full evidence would be too sure of the one that happens to
    fit best. That is all the more so in a short series, so the power rises with the readings.
    """
    return _EVIDENCE_POWER * min(readings / READINGS_FOR_FULL_POWER, 1) * log_evidence + log_prior
