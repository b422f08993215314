"""Rows of a query under one draw, and their shares of a restaurant's tables."""

from typing import NamedTuple

import numpy as np

from bnp_models.families.boxes import Boxes
from bnp_models.models.mixture.interval_rows import SOME_SHARE, Tables, weigh_rows
from bnp_models.models.mixture.seating import Restaurant, seat_rows
from bnp_models.models.mixture.wide.rows import WideRows
from bnp_models.moves.blocks import Blocks


class Batch(NamedTuple):
    """Rows as kernels take them, under one draw."""

    cells: np.ndarray
    log_slopes: np.ndarray
    own: np.ndarray
    boxes: Boxes | None  # If some cells are intervals. `cells` then lacks all of that family's.
    choices: np.ndarray
    wide: WideRows | None = None  # The columns that have loadings, which are not in `cells`.

    def plain(self, blocks: Blocks) -> Blocks:
        """Return the blocks whose cells are in `cells`."""
        if self.boxes is None:
            return blocks
        layout = blocks.layout
        return blocks._replace(
            layout=layout[(layout["bell"] == 0) & (layout["column"] == layout["x_from"])]
        )


class Seated(NamedTuple):
    """One restaurant, with each row's probability of each table."""

    blocks: Blocks
    restaurant: Restaurant
    atoms: np.ndarray  # Of its first tables, if they are given.
    shares: np.ndarray

    def compact(self) -> np.ndarray:
        """Return the shares of just the occupied tables and the new one."""
        sizes = self.restaurant.sizes
        is_whole = self.shares.shape[1] == len(sizes)
        return self.shares[:, np.append(sizes[:-1] > 0, True)] if is_whole else self.shares

    def tables(self, batch: Batch) -> Tables:
        """Return it as the kernels for intervals take it."""
        assert batch.boxes is not None
        return Tables(
            self.blocks, self.restaurant, self.atoms, batch.boxes, batch.own, batch.choices
        )


def seat_batch(blocks: Blocks, restaurant: Restaurant, batch: Batch) -> tuple[np.ndarray, Seated]:
    """Return each row's log density, and where the rows would sit."""
    more, plain = np.zeros((len(restaurant.sizes), len(batch.own))), batch.plain(blocks)
    found = Seated(blocks, restaurant, np.empty((0, 0)), more)
    if batch.boxes is not None:
        # One path at every table tells which of them deserve more.
        used = np.append(restaurant.sizes[:-1] > 0, True) * np.full(more.T.shape, SOME_SHARE)
        weigh_rows(found.tables(batch), used, more)
        shares = seat_rows(plain, restaurant, batch.cells, batch.own, more)[1]
        weigh_rows(found.tables(batch), shares * (shares > SOME_SHARE), more)
    if batch.wide:
        more[np.append(restaurant.sizes[:-1] > 0, True)] = batch.wide.log_p
    log_density, shares = seat_rows(plain, restaurant, batch.cells, batch.own, more)
    return log_density, found._replace(shares=shares)
