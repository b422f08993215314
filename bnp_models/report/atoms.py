"""Tables of the parameters that the user gave each cluster or feature."""

import numpy as np
import pandas as pd

from bnp_models.report.counts import mark_clusters
from bnp_models.report.findings import Listing
from bnp_models.report.words import with_range
from bnp_models.results.atoms import atoms_of, cluster_draws, feature_atom_draws
from bnp_models.results.component import Component
from bnp_models.results.kinds import FeaturesResult

MOST = 12
_HOW = f"The posterior mean and a 90% interval, for up to {MOST} parameters."


def of_clusters(part: Component, labels: np.ndarray) -> list[Listing]:
    """Return a table of the clusters' parameters, if they have any."""
    first = list(cluster_draws(part, labels).items())[:MOST]
    table = pd.DataFrame({key: list(map(_interval, draws.T)) for key, draws in first})
    if not table.size:
        return []
    return [Listing("Parameters of each cluster", _HOW, mark_clusters(table, labels, part=part))]


def of_features(part: FeaturesResult) -> list[Listing]:
    """Return a table of the parameters of an IBP's features, if they have any."""
    if not atoms_of(part):
        return []
    firsts = (list(feature_atom_draws(part, each).items())[:MOST] for each in part.recurring())
    table = pd.DataFrame([{key: _interval(draws) for key, draws in first} for first in firsts])
    if not table.size:
        return []
    how = f"{_HOW} They are of the draws that have the feature once."
    return [Listing("Parameters of each feature", how, table.rename_axis("feature"))]


def _interval(draws: np.ndarray) -> str:
    return with_range(draws.mean(), *np.quantile(draws, [0.05, 0.95])) if draws.size else ""
