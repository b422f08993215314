"""The step of the hierarchical mixture: the flat mixture's moves, with weights for each group."""

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import Point
from bnp_models.bridge.graph import Reader, require_owned
from bnp_models.families.hyperpriors import encode
from bnp_models.inputs.arguments import POSITIVE
from bnp_models.models.mixture.step import PartitionStep, Prior
from bnp_models.moves.partitions.groups import draw_concentration, new_groups, seat_at_tables
from bnp_models.moves.starts import partition_start
from bnp_models.posterior.groups import table_counts
from bnp_models.priors.hdp import HDPRV, TablesRV

SWEEPS_PER_SEATING = 2


class GroupedStep(PartitionStep):
    """The model holds the tables, and the moves use the top-level weights. Each gives the other."""

    def __init__(
        self, model: pm.Model, offered: set[TensorVariable], table: TensorVariable
    ) -> None:
        z = table.owner.op.named(table.owner.inputs)["z"]
        require_owned(offered, {"z": z}, {"z": HDPRV})
        self.tables = np.empty(0, np.int64)
        super().__init__(model, offered, z, table)
        self.encoded = {k: encode(self.priors[k])[0] for k in self.prior_hypers if k in self.priors}
        self._seat()  # Compile now, or every worker would do it alone.

    def _prior(self, model: pm.Model, offered: set[TensorVariable], z: TensorVariable) -> Prior:
        top = z.owner.op.named(z.owner.inputs)
        above = ancestors([top["tables"]], blockers=model.basic_RVs)  # It was made a float.
        tables = next((each for each in above if each in model.free_RVs), top["tables"])
        require_owned(offered, {"tables": tables}, {"tables": TablesRV})
        below = tables.owner.op.named(tables.owner.inputs)
        reader = Reader(model, {"groups": below["groups"]})
        of_row = (reader({}) | reader.constants)["groups"]
        self.row_groups = new_groups(of_row, tables.owner.op.slots, z.owner.op.slots)
        self.group_sizes, self.tables_name = np.bincount(self.row_groups.of_row), tables.name
        hypers = {key: (top | below)[key] for key in ("concentration", "group_concentration")}
        return Prior([z, tables], hypers, dict.fromkeys(hypers, POSITIVE), None)

    def _set_urn(self) -> None:
        opening = np.full(self.op.slots + 1, self.prior_hypers["concentration"])
        self.urn = self.urn._replace(opening=opening, groups=self.row_groups)

    def _fast_start(self, most: int) -> np.ndarray:
        return partition_start(self.rng, self._as_numbers(), most, self.row_groups.of_row)

    def _draw_shares(self) -> None:
        served = table_counts(self.tables, self.clusters.z, self.op.slots)
        drawn = self.rng.standard_gamma(np.append(served, self.prior_hypers["concentration"]))
        self.row_groups.shares[:] = self.prior_hypers["group_concentration"] * drawn / drawn.sum()

    def _seat(self) -> None:
        """Draw the tables given the weights, and then both concentrations given the tables."""
        self.tables = seat_at_tables(self.rng, self.row_groups, self.clusters.z)
        n_tables = np.count_nonzero(self.tables == self.clusters.rows)
        given = {
            "concentration": (np.count_nonzero(self.clusters.sizes) or 1, np.array([n_tables])),
            "group_concentration": (n_tables, self.group_sizes),
        }
        for key, prior in self.encoded.items():
            now = self.prior_hypers[key]
            self.prior_hypers[key] = draw_concentration(self.rng, now, prior, *given[key])
        self._set_urn()

    def _load(self, point: Point) -> None:
        super()._load(point)
        self.tables = point[self.tables_name].astype(np.int64)
        if self.iteration == 0 and not self.resuming:
            self.tables = self.clusters.rows
        counts = self.row_groups.counts
        counts.fill(0)
        np.add.at(counts, (self.clusters.z, self.row_groups.of_row), 1)

    def _sweep(self, n_sweeps: int, done: int = 0) -> None:
        if not n_sweeps:
            super()._sweep(0)
        for made in range(0, n_sweeps, SWEEPS_PER_SEATING):
            self._draw_shares()
            super()._sweep(min(SWEEPS_PER_SEATING, n_sweeps - made), done + made)
            self._seat()

    def update(self, point: Point) -> tuple[Point, int]:
        values, cap = super().update(point)
        tables = self.rng.permutation(self.op.n)[self.tables]
        return values | {self.tables_name: tables.astype(point[self.tables_name].dtype)}, cap
