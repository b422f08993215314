"""The Gibbs step for multi-view clustering."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import Point
from bnp_models.bridge.graph import require_owned
from bnp_models.compiling import address_of
from bnp_models.families.hyperpriors import encode, typical
from bnp_models.models.mixture.families_step import FamiliesStep
from bnp_models.models.views.affinity import affinities
from bnp_models.models.views.split_merge import PROPOSAL, Proposer, split_or_merge_views
from bnp_models.models.views.state import BACKGROUND, blank_views, move_column, new_views, seat
from bnp_models.models.views.sweep import MOVES, Moves, collect_atoms, draw_view_atoms, sweep
from bnp_models.models.views.variables import UsedRestaurantsRV, ViewRV
from bnp_models.processes.labels import by_first_appearance

CELLS_PER_DRAW = 12_000  # Smaller tables get several sweeps per draw.
MOST_SWEEPS = 5
MOST_OPENINGS = 50  # Each costs time in proportion to the columns.
SEARCH_DRAWS = 100  # The first of tuning, which propose far more splits and merges.
SEARCH_MOVES = {"clusters": 3, "views": 6}


class ViewsStep(FamiliesStep):
    """Rows, clusters, columns, whole views and hyperparameters. Every move is exact."""

    def __init__(
        self, model: pm.Model, offered: set[TensorVariable], table: TensorVariable
    ) -> None:
        inputs = table.owner.op.named(table.owner.inputs)
        require_owned(offered, inputs, {"z": UsedRestaurantsRV, "view": ViewRV})
        z, view, domains = inputs["z"], inputs["view"], UsedRestaurantsRV.domains
        self.op, self.z_name, self.view_name = z.owner.op, z.name, view.name
        hypers = self.op.named(z.owner.inputs)
        super().__init__(model, offered, table, self.op.n, [z, view], hypers, domains)
        self.caps = self.op.caps
        self.count_moves(z, MOVES)

        for key in self.priors.keys() - domains.keys():
            self.likelihood.set(key, typical(self.priors[key]))
        self.gamma_prior, cells = encode(self.priors.get("gamma")), self.likelihood.raw
        self.moves = Moves(clusters=1, openings=min(max(len(cells), 2), MOST_OPENINGS), views=1)
        self.sweeps = int(np.clip(CELLS_PER_DRAW // cells.size, 1, MOST_SWEEPS))
        self._returned: list[np.ndarray] = []
        self.compile(self._rehearse)
        self.views = new_views(self.likelihood.blocks, self.op.slots, self.op.most_tables)

    def _rehearse(self) -> None:
        blocks = self.likelihood.blocks
        self.typical = blocks.prior[self.entries.numbers["position"]]
        self.views = blank_views(blocks, self.op.slots, self.op.most_tables)
        self._sweep(self.moves, 0)
        collect_atoms(blocks, self.views)

    def read_data(self, model: pm.Model) -> None:
        super().read_data(model)
        types = np.array([column.type for group in self.groups for column in group.columns])
        self.affinity = affinities(self.likelihood.raw, types == "categorical")

    def _sweep(self, moves: Moves, n_sweeps: int) -> None:
        blocks, hypers = self.likelihood.blocks, self.prior_hypers
        guide = blocks.prior.copy()
        guide[self.entries.numbers["position"]] = self.typical
        hypers["gamma"] = sweep(
            self.rng,
            blocks,
            self.views,
            self.op.process_at(**hypers),
            self.gamma_prior,
            self.entries,
            Proposer(self.affinity, guide, address_of(split_or_merge_views, PROPOSAL)),
            moves,
            n_sweeps,
            self.tally,
        )

    def _start(self, z: np.ndarray, view: np.ndarray) -> None:
        active = np.flatnonzero((z != z[0]).any(0))
        if len(active) and np.all(view == BACKGROUND):
            raise ValueError(
                f"Starting labels {self.z_name!r} need a starting {self.view_name!r} too: each "
                "column's partition among them, or -1 for the background."
            )
        if not np.array_equal(np.setdiff1d(view, BACKGROUND), active):
            raise ValueError(
                f"The starting value of {self.view_name!r} must give a column to each partition in "
                f"{self.z_name!r} that has two clusters or more, and be -1 elsewhere."
            )
        blocks = self.likelihood.blocks
        self.views = new_views(blocks, self.op.slots, self.op.most_tables)
        for slot in active:
            if (labels := by_first_appearance(z[:, slot])).max() >= self.op.most_tables:
                raise ValueError(
                    f"The starting value of {self.z_name!r} has more than "
                    f"max_clusters={self.op.most_tables} clusters in one view."
                )
            seat(blocks, self.views, slot, labels.astype(np.int64))
        for column, slot in enumerate(view[self.likelihood.order].astype(int)):
            move_column(self.views, column, slot)
        draw_view_atoms(self.rng, blocks, self.views)

    def update(self, point: Point) -> tuple[Point, int]:
        self.load_hypers(point)
        labels = [point[self.z_name], point[self.view_name]]
        bent = self.likelihood.renew_cells()
        if bent or self.iteration == 0 or not all(map(np.array_equal, labels, self._returned)):
            self._start(*labels)
        searching = self.tune and self.iteration < SEARCH_DRAWS
        self._sweep(self.moves._replace(**SEARCH_MOVES) if searching else self.moves, self.sweeps)

        views, used = self.views, self.views.n_columns[:BACKGROUND] > 0
        z, view = self._returned = [np.zeros_like(each) for each in labels]
        z[:, used], view[self.likelihood.order] = views.z[:BACKGROUND][used].T, views.slot_of
        values = self.parameters(point, collect_atoms(self.likelihood.blocks, views))
        return values | {self.z_name: z, self.view_name: view}, self._cap_reached(used)

    def _cap_reached(self, used: np.ndarray) -> int:
        op = self.op
        if op.slots < min(op.size, op.n_columns) and used.all():
            return 1
        return 2 * bool(op.most_tables < op.n and self.views.sizes[:BACKGROUND, -1][used].any())

    def least_tune(self) -> int:
        return min(SEARCH_DRAWS, self.op.n**2)
