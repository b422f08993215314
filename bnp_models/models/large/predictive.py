"""The predictive of a fit by blocks, which has its clusters' statistics at hand."""

from collections.abc import Iterator

import numpy as np

from bnp_models.models.large.result import BlockResult
from bnp_models.models.mixture.predictive import NO_URN, MixturePredictive
from bnp_models.models.mixture.seating import Restaurant
from bnp_models.moves.blocks import Blocks


class BlockPredictive(MixturePredictive):
    """In place of rows, `z` has one member of each cluster that lasts."""

    def __init__(self, part: BlockResult) -> None:
        super().__init__(part)
        self.likelihood.set_origin(np.array(part.description.details["origin"]))
        self.z = np.tile(np.arange(max(part.n_lasting, 1)), (self.n_draws, 1))
        self._counts, self._stats = part.flat("cluster_size"), part.flat("cluster_statistics")

    def estimate(self) -> np.ndarray:
        return self.z[0]

    def _sizes(self, draw: int) -> np.ndarray:
        return np.append(self._counts[draw], 0)

    def _restaurants(self, draw: int, new: bool) -> Iterator[tuple[int, Blocks, Restaurant]]:
        stats, none = np.pad(self._stats[draw], [(0, 1), (0, 0)]), np.empty((0, 0))
        yield (
            0,
            self._blocks(draw),
            Restaurant(self.z[draw], self._sizes(draw), stats, NO_URN, none),
        )

    def _for_rows(
        self, restaurant: Restaurant, draw: int, x: np.ndarray, own: np.ndarray | None
    ) -> Restaurant:
        weights = np.append(self._counts[draw], self.parameters(draw)["concentration"])
        return restaurant._replace(priors=np.tile(weights / weights.sum(), (len(x), 1)))
