"""The predictive of the hierarchical mixture, for a row of a fitted group or of a new one.

Cluster k has m_k of the m tables. A row of group j, which has n_j other rows, joins it with
probability (n_jk + c m_k / (m + g)) / (n_j + c). A new cluster takes g in place of m_k.
"""

import numpy as np
import pandas as pd

from bnp_models.data.covariates import covariates_like
from bnp_models.data.groups import NEW_GROUP, groups_like
from bnp_models.data.table import Table
from bnp_models.models.mixture.predictive import MixturePredictive
from bnp_models.models.mixture.result import GroupedResult
from bnp_models.models.mixture.seating import Restaurant
from bnp_models.moves.partitions.franchise import table_counts


class GroupedPredictive(MixturePredictive):
    """A row's group is its last column. One more level, which no row has, stands for a new one."""

    def __init__(self, part: GroupedResult) -> None:
        groups = part.row_groups
        column = groups.columns[0]._replace(levels=(*groups.columns[0].levels, NEW_GROUP))
        values, columns, rows = part.covariates
        super().__init__(part, Table(np.hstack([values, groups.values]), (*columns, column), rows))
        self.group_counts = part.group_counts
        self.group_concentration = part.flat("group_concentration")

    def read_covariates(self, frame: pd.DataFrame) -> Table:
        groups = groups_like(frame, self.covariates.columns[-1])
        if not self.known:
            return groups
        values = np.hstack([covariates_like(frame, self.known).values, groups.values])
        return Table(values, self.covariates.columns, groups.rows)

    def _counts(self, draw: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's rows by slot, a new one's too, and the slots' tables with g last."""
        given, z = self.parameters(draw), self.z[draw]
        served = table_counts(np.asarray(given["tables"]), z, width).astype(float)
        served[-1] = given["concentration"]
        return np.pad(self.group_counts(z, width), [(0, 1), (0, 0)]), served

    def _groups(self, x: np.ndarray) -> np.ndarray:
        return np.nan_to_num(x[:, -1], nan=-1).astype(int)

    def _for_rows(
        self, restaurant: Restaurant, draw: int, x: np.ndarray, own: np.ndarray | None
    ) -> Restaurant:
        counts, served = self._counts(draw, len(restaurant.sizes))
        counts, served = counts[self._groups(x)], np.tile(served, (len(x), 1))
        if own is not None:
            tables, at = np.asarray(self.parameters(draw)["tables"]), np.arange(len(x))
            counts[at, restaurant.z[own]] -= 1
            served[at, restaurant.z[own]] -= np.bincount(tables)[tables[own]] == 1
        weights = counts + self.group_concentration[draw] * served / served.sum(1, keepdims=True)
        return restaurant._replace(priors=weights / weights.sum(1, keepdims=True))

    def _random_weights(
        self, rng: np.random.Generator, draw: int, restaurant: Restaurant, x: np.ndarray
    ) -> np.ndarray:
        """A new group gets the top level's weights, which are the average over all new groups."""
        counts, served = self._counts(draw, len(restaurant.sizes))
        top = rng.dirichlet(served[kept := served > 0])
        weights = rng.standard_gamma(counts[:, kept] + self.group_concentration[draw] * top)
        weights[-1] = top
        return (weights / weights.sum(1, keepdims=True))[self._groups(x)].T
