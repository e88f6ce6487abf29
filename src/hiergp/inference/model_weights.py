"""The one rule that weighs candidate models, for every automatic choice."""

_EVIDENCE_POWER, READINGS_FOR_FULL_POWER = 1 / 3, 70


def log_weight(log_evidence: float, log_prior: float, readings: int) -> float:
    """The log of the prior probability times a power of the evidence.

    No candidate is the truth, and the full evidence would be too sure of the one that happens to
    fit best. That is all the more so in a short series, so the power rises with the readings.
    """
    return _EVIDENCE_POWER * min(readings / READINGS_FOR_FULL_POWER, 1) * log_evidence + log_prior
