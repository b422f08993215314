"""The sampler for multi-view clustering: rows, clusters, columns, views and hyperparameters."""

from collections.abc import Sequence

import numpy as np

from bnp_models._jit import Job, address_of, job
from bnp_models.families.latent import recover_cells
from bnp_models.families.likelihood import Group
from bnp_models.models.mixture.families_sampler import FamiliesSampler
from bnp_models.models.views.affinity import affinities
from bnp_models.models.views.split_merge import PROPOSAL, Proposer, split_or_merge_views
from bnp_models.models.views.state import (
    BACKGROUND,
    VIEWS,
    clusters_of,
    move_column,
    new_views,
    only,
    seat,
)
from bnp_models.models.views.sweep import MOVES, Moves, collect_atoms, draw_view_atoms, sweep
from bnp_models.moves.blocks import BLOCKS
from bnp_models.moves.features.sampler import FeaturePrior
from bnp_models.moves.hyperpriors import encode, typical
from bnp_models.moves.partitions.base_measure import LEARNED
from bnp_models.moves.sampler import Priors, Schedule, Values
from bnp_models.processes.labels import by_first_appearance

CELLS_PER_DRAW = 12_000  # Smaller tables get several sweeps per draw.
MOST_SWEEPS = 5
MOST_OPENINGS = 50  # Each costs time in proportion to the columns.
SEARCH_DRAWS = 100


class ViewsSampler(FamiliesSampler):
    """Its state is the partitions "z", each column's "view", and the families' atoms."""

    def __init__(
        self,
        prior: FeaturePrior,
        most_tables: int,
        groups: Sequence[Group],
        data: Values,
        priors: Priors,
    ) -> None:
        super().__init__(groups, prior.domains, MOVES, data, priors)
        self.prior, self.most_tables = prior, most_tables
        self.schedule = Schedule(1.0, SEARCH_DRAWS, min(SEARCH_DRAWS, prior.n**2))
        self.gamma_prior, cells = encode(priors.get("gamma")), data["table"].T
        self.moves = Moves(clusters=1, openings=min(max(len(cells), 2), MOST_OPENINGS), views=1)
        self.sweeps = int(np.clip(CELLS_PER_DRAW // cells.size, 1, MOST_SWEEPS))
        for key, hyperprior in self.base_priors.items():
            self.likelihood.set(key, typical(hyperprior))
        learned = [self.likelihood.get(key, 1).ravel() for key in self.base_priors]
        self._typical = np.concatenate([np.empty(0), *learned])
        self._returned: list[np.ndarray] = []

    def kernels(self) -> list[Job]:
        process, proposer = (
            self.prior.process_at(**self.prior_hypers),
            Proposer(self.affinity, np.empty(0), 0),
        )
        state = BLOCKS, VIEWS, process, self.gamma_prior, LEARNED, proposer
        jobs = [job(sweep, self.rng, *state, self.moves, 0, self.tally)]
        return [*jobs, Job(split_or_merge_views, PROPOSAL.args), *super().kernels()]

    def read(self, data: Values) -> None:
        super().read(data)
        unordered = [column.traits.needs_indicators for column in self.likelihood.columns]
        self.affinity = affinities(data["table"].T[self.likelihood.order], np.array(unordered))

    def _seat(self, z: np.ndarray, view: np.ndarray) -> None:
        active = np.flatnonzero((z != z[0]).any(0))
        if len(active) and np.all(view == BACKGROUND):
            raise ValueError(
                f"Starting labels {self.name('z')} need a starting {self.name('view')} too: each "
                "column's partition among them, or -1 for the background."
            )
        if not np.array_equal(np.setdiff1d(view, BACKGROUND), active):
            raise ValueError(
                f"The starting value of {self.name('view')} must give a column to each partition "
                f"in {self.name('z')} that has two clusters or more, and be -1 elsewhere."
            )
        blocks = self.likelihood.blocks
        self.views = new_views(blocks, self.prior.slots, self.most_tables)
        for slot in active:
            if (labels := by_first_appearance(z[:, slot])).max() >= self.most_tables:
                raise ValueError(
                    f"The starting value of {self.name('z')} has more than "
                    f"max_clusters={self.most_tables} clusters in one view."
                )
            seat(blocks, self.views, slot, labels.astype(np.int64))
        for column, slot in enumerate(view[self.likelihood.order].astype(int)):
            move_column(self.views, column, slot)
        draw_view_atoms(self.rng, blocks, self.views)

    def load(self, values: Values) -> None:
        self.load_hypers(values)
        if self.done == 0:
            self.likelihood.reset()
        labels, bent = [values["z"], values["view"]], self.likelihood.renew_cells()
        if bent or self.done == 0 or not all(map(np.array_equal, labels, self._returned)):
            self._seat(*labels)
        if self.done == 0 and self.resuming and self.likelihood.has_intervals:
            self._recover_cells(values)

    def _recover_cells(self, values: Values) -> None:
        """Draw the latent values given the stored atoms, whose tables are in the views' order."""
        views, likelihood = self.views, self.likelihood
        for key, index in likelihood.atom_index.items():
            views.atoms[:, :, index] = values[key]
        for slot in np.unique(views.slot_of):
            own, clusters = only(likelihood.blocks, views.slot_of, slot), clusters_of(views, slot)
            recover_cells(self.rng, own, clusters, likelihood.cells, 1)

    def _run(self, moves: Moves) -> None:
        blocks, hypers = self.likelihood.blocks, self.prior_hypers
        guide = blocks.prior.copy()  # Proposals use typical values of what is learned.
        guide[self.entries.numbers["position"]] = self._typical
        hypers["gamma"] = sweep(
            self.rng,
            blocks,
            self.views,
            self.prior.process_at(**hypers),
            self.gamma_prior,
            self.entries,
            Proposer(self.affinity, guide, address_of(split_or_merge_views, PROPOSAL)),
            Moves(*moves[:3], *self.latent_moves),
            self.sweeps,
            self.tally,
        )

    def sweep(self) -> None:
        self._run(self.moves)

    def search(self, progress: float) -> None:
        """Make the exact moves, with far more proposals to split and merge."""
        self._run(self.moves._replace(clusters=3, views=6))

    def values(self, like: Values) -> Values:
        views, used = self.views, self.views.n_columns[:BACKGROUND] > 0
        z, view = self._returned = [np.zeros_like(like[key]) for key in ("z", "view")]
        z[:, used], view[self.likelihood.order] = views.z[:BACKGROUND][used].T, views.slot_of
        atoms = collect_atoms(self.likelihood.blocks, views)
        return self.parameters(atoms, like) | {"z": z, "view": view}

    def full_cap(self) -> int:
        prior, used = self.prior, self.views.n_columns[:BACKGROUND] > 0
        if prior.slots < min(prior.size, len(self.views.slot_of)) and used.all():
            return 1
        return 2 * bool(
            self.most_tables < prior.n and self.views.sizes[:BACKGROUND, -1][used].any()
        )
