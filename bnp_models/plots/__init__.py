"""Figures. Each function returns its matplotlib axes, and draws on `ax` if it takes one."""

from bnp_models.plots.chains import count, trace
from bnp_models.plots.mixture import clusters, similarity

__all__ = ["clusters", "count", "similarity", "trace"]
