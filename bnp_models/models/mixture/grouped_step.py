"""The step of the hierarchical mixture: the flat mixture's moves, with weights for each group."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import Point
from bnp_models.bridge.graph import require_owned
from bnp_models.families.hyperpriors import encode
from bnp_models.inputs.arguments import POSITIVE
from bnp_models.models.mixture.step import PartitionStep, Prior
from bnp_models.moves.partitions.franchise import Franchise
from bnp_models.moves.partitions.groups import count_groups, new_groups
from bnp_models.moves.starts import partition_start
from bnp_models.priors.hdp import HDPRV, read_franchise

SWEEPS_PER_SEATING = 2


class GroupedStep(PartitionStep):
    """The model holds the tables, and the moves use the top-level weights."""

    def __init__(
        self, model: pm.Model, offered: set[TensorVariable], table: TensorVariable
    ) -> None:
        z = table.owner.op.named(table.owner.inputs)["z"]
        require_owned(offered, {"z": z}, {"z": HDPRV})
        super().__init__(model, offered, z, table)
        self.encoded = {k: encode(self.priors[k])[0] for k in self.prior_hypers if k in self.priors}
        self._seat()  # Compile now, or every worker would do it alone.

    def _prior(self, model: pm.Model, offered: set[TensorVariable], z: TensorVariable) -> Prior:
        tables, of_row, hypers = read_franchise(model, offered, z)
        self.franchise, self.tables_name = Franchise(of_row, z.owner.op.slots), tables.name
        self.row_groups = new_groups(of_row, tables.owner.op.slots, self.franchise.shares)
        return Prior([z, tables], hypers, dict.fromkeys(hypers, POSITIVE), None)

    def _set_urn(self) -> None:
        opening = np.full(self.op.slots + 1, self.prior_hypers["concentration"])
        self.urn = self.urn._replace(opening=opening, groups=self.row_groups)

    def _fast_start(self, most: int) -> np.ndarray:
        return partition_start(self.rng, self._as_numbers(), most, self.row_groups.of_row)

    def _seat(self) -> None:
        """Draw the tables given the weights, and then both concentrations given the tables."""
        self.franchise.seat(self.rng, self.clusters.z)
        self.prior_hypers |= self.franchise.learn(self.rng, self.prior_hypers, self.encoded)
        self._set_urn()

    def _load(self, point: Point) -> None:
        super()._load(point)
        fresh = self.iteration == 0 and not self.resuming
        self.franchise.load(
            self.clusters.rows if fresh else point[self.tables_name], self.clusters.z
        )
        count_groups(self.row_groups, self.clusters.z)

    def _sweep(self, n_sweeps: int, done: int = 0) -> None:
        if not n_sweeps:
            super()._sweep(0)
        for made in range(0, n_sweeps, SWEEPS_PER_SEATING):
            self.franchise.draw_shares(self.rng, *map(float, self.prior_hypers.values()))
            super()._sweep(min(SWEEPS_PER_SEATING, n_sweeps - made), done + made)
            self._seat()

    def update(self, point: Point) -> tuple[Point, int]:
        values, cap = super().update(point)
        tables = self.rng.permutation(self.op.n)[self.franchise.tables]
        return values | {self.tables_name: tables.astype(point[self.tables_name].dtype)}, cap
