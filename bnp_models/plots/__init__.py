"""Figures. Each function returns its matplotlib axes, and draws on `ax` if it takes one.

What is to be drawn may be passed by position, and every other option is a keyword. A figure that
shows a subset says so in a caption.
"""

from bnp_models.plots.chains import calibration, count, trace
from bnp_models.plots.densities import density
from bnp_models.plots.features import effects, feature_images
from bnp_models.plots.mixture import clusters, similarity
from bnp_models.plots.networks import network
from bnp_models.plots.path import penalty_path
from bnp_models.plots.processes import allocation, paintbox, urns
from bnp_models.plots.sparse import limit, sparse_crp_figures
from bnp_models.plots.views import dependence, views

__all__ = [
    "allocation",
    "calibration",
    "clusters",
    "count",
    "density",
    "dependence",
    "effects",
    "feature_images",
    "limit",
    "network",
    "paintbox",
    "penalty_path",
    "similarity",
    "sparse_crp_figures",
    "trace",
    "urns",
    "views",
]
