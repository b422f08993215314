"""Figures that any model can have. `bnp_models.plots` is the public list."""
