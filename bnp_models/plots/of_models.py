"""The public figures that belong to one model, and so live in its folder."""

from bnp_models.models.hmm.figure import states
from bnp_models.models.mixture.figures import density
from bnp_models.models.mixture.group_figure import groups
from bnp_models.models.mixture.regression_figure import regression
from bnp_models.models.network.figures import network
from bnp_models.models.topics.figure import topics
from bnp_models.models.views.figures import dependence, views

__all__ = ["density", "dependence", "groups", "network", "regression", "states", "topics", "views"]
