"""Figures. Each function returns its matplotlib axes, and draws on `ax` if it takes one.

What is to be drawn may be passed by position, and every other option is a keyword. A figure that
shows a subset says so in a caption.
"""

from bnp_models.figures.chains import calibration, count, trace
from bnp_models.figures.features import effects, feature_images
from bnp_models.figures.merges import merges
from bnp_models.figures.partitions import clusters, similarity
from bnp_models.figures.path import penalty_path
from bnp_models.figures.processes import allocation, paintbox, urns
from bnp_models.figures.sparse import limit, sparse_crp_figures
from bnp_models.models.mixture.figures import density
from bnp_models.models.mixture.group_figure import groups
from bnp_models.models.mixture.regression_figure import regression
from bnp_models.models.network.figures import network
from bnp_models.models.topics.figure import topics
from bnp_models.models.views.figures import dependence, views

__all__ = [
    "allocation",
    "calibration",
    "clusters",
    "count",
    "density",
    "dependence",
    "effects",
    "feature_images",
    "groups",
    "limit",
    "merges",
    "network",
    "paintbox",
    "penalty_path",
    "regression",
    "similarity",
    "sparse_crp_figures",
    "topics",
    "trace",
    "urns",
    "views",
]
