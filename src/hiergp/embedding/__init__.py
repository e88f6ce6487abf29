"""What all lag models share: specification, validation, forecasting and result tables."""

from hiergp.embedding.delays import lags, suggest_tau

__all__ = ["lags", "suggest_tau"]
