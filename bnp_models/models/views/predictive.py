"""The predictive of views."""

from collections.abc import Iterator

import numpy as np

from bnp_models.models.mixture.predictive import PartitionPredictive
from bnp_models.models.mixture.seating import Restaurant, restaurant_of
from bnp_models.models.views.prior import urn_of
from bnp_models.models.views.state import BACKGROUND
from bnp_models.moves.blocks import Blocks
from bnp_models.moves.partitions.urn import Urn
from bnp_models.results.component import Component


class ViewsPredictive(PartitionPredictive):
    """Each view seats the row by itself, and the background never opens a table."""

    def __init__(self, part: Component) -> None:
        super().__init__(part)
        self.view = part.flat("view")[:, self.likelihood.order]

    def _restaurants(self, draw: int, new: bool) -> Iterator[tuple[int, Blocks, Restaurant]]:
        blocks = self._blocks(draw)
        urn = urn_of(self.process(draw), self.part.description.slots[-1])
        for slot in np.unique(self.view[draw]):
            own = blocks._replace(layout=blocks.layout[self.view[draw] == slot])
            z = self.z[draw, :, slot].astype(np.int64)
            if slot == BACKGROUND:
                yield slot, own, restaurant_of(own, np.zeros_like(z), Urn(0.0, np.zeros(2)))
            else:
                yield slot, own, restaurant_of(own, z, urn)
