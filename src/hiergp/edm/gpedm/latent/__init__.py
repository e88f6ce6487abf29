"""GP-EDM with latent true states: the state-space model, on a panel's columns and lags."""
