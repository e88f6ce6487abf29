"""From a log density to a mode, draws and diagnostics."""
