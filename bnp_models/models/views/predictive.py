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
        blocks, closed = self._blocks(draw), Urn(0.0, np.zeros(2))
        urn = urn_of(self.process(draw), self.part.description.slots[-1])
        for slot in np.unique(self.view[draw]):
            in_view = self.view[draw][blocks.layout["column"]] == slot
            own = blocks._replace(layout=blocks.layout[in_view])
            z = self.z[draw, :, slot].astype(np.int64) * (slot != BACKGROUND)
            self._recover(draw, own, z)
            yield slot, own, restaurant_of(own, z, closed if slot == BACKGROUND else urn)
