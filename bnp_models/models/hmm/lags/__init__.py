"""States that are autoregressions. ``kernels.py`` has the model."""
