"""The Gibbs step for multi-view clustering."""

from typing import Any

import numpy as np

from bnp_models.distributions.views import UsedRestaurantsRV, ViewRV
from bnp_models.families.hyperpriors import encode, typical
from bnp_models.inputs.arguments import DISCOUNT, POSITIVE
from bnp_models.kernels.features.state import Process
from bnp_models.kernels.views.affinity import affinities
from bnp_models.kernels.views.split_merge import Proposer
from bnp_models.kernels.views.state import BACKGROUND, move_column, new_views, seat
from bnp_models.kernels.views.sweep import Moves, collect_atoms, draw_view_atoms, sweep
from bnp_models.processes.labels import by_first_appearance
from bnp_models.steps.bases import FamiliesStep
from bnp_models.steps.block import Point
from bnp_models.steps.graph import require_owned

CELLS_PER_DRAW = 12_000  # Smaller tables get several sweeps per draw.
MOST_SWEEPS = 5
MOST_OPENINGS = 50  # Each costs time in proportion to the columns.
SEARCH_DRAWS = 100  # The first of tuning, which propose far more splits and merges.
SEARCH_MOVES = {"clusters": 3, "views": 6}


class ViewsStep(FamiliesStep):
    """Rows, clusters, columns, whole views and hyperparameters. Every move is exact."""

    def __init__(self, model: Any, offered: set[Any], table: Any) -> None:
        inputs = table.owner.op.named(table.owner.inputs)
        require_owned(offered, inputs, {"z": UsedRestaurantsRV, "view": ViewRV})
        z, view, domains = inputs["z"], inputs["view"], {"gamma": POSITIVE, "discount": DISCOUNT}
        self.op, self.z_name, self.view_name = z.owner.op, z.name, view.name
        hypers = dict(zip(domains, z.owner.inputs[2:], strict=True))
        super().__init__(model, offered, table, self.op.n, [z, view], hypers, domains)
        self.caps = [("max_views", self.op.slots), ("max_clusters", self.op.most_tables)]

        blocks = self.likelihood.blocks
        for key in self.priors.keys() - domains.keys():
            self.likelihood.set(key, typical(self.priors[key]))
        self.typical = blocks.prior[self.entries.position]
        self.gamma_prior = encode(self.priors.get("gamma"))
        self.moves = Moves(clusters=1, openings=min(max(len(blocks.x), 2), MOST_OPENINGS), views=1)
        self.sweeps = int(np.clip(CELLS_PER_DRAW // blocks.x.size, 1, MOST_SWEEPS))
        self._returned: list[np.ndarray] = []
        # Compile now, or every worker would do it alone.
        self.views = new_views(blocks, self.op.slots, self.op.most_tables)
        self._sweep(self.moves, 0)
        collect_atoms(blocks, self.views)

    def read_data(self, model: Any) -> None:
        super().read_data(model)
        types = np.array([column.type for group in self.groups for column in group.columns])
        self.affinity = affinities(self.likelihood.blocks.x, types == "categorical")

    def _sweep(self, moves: Moves, n_sweeps: int) -> None:
        blocks, hypers = self.likelihood.blocks, self.prior_hypers
        guide = blocks.prior.copy()
        guide[self.entries.position] = self.typical
        hypers["gamma"] = sweep(
            self.rng,
            blocks,
            self.views,
            Process(True, hypers["gamma"], hypers["discount"], self.op.size, 0),
            self.gamma_prior,
            self.entries,
            Proposer(self.affinity, guide),
            moves,
            n_sweeps,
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
        if self.iteration == 0 or not all(map(np.array_equal, labels, self._returned)):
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
