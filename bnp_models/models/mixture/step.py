"""The Gibbs step for a prior over partitions, with a conjugate mixture below it or nothing."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.pytensorf import extract_obs_data
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import Point
from bnp_models.compiling import address_of
from bnp_models.families.hyperpriors import encode
from bnp_models.inputs.arguments import Domain
from bnp_models.models.mixture.families_step import FamiliesStep
from bnp_models.models.mixture.sweep import Effort, disperse, settle, sweep
from bnp_models.models.mixture.tuning import FEWEST_PROPOSALS, proposals_for, repeats_for
from bnp_models.moves.partitions.base_measure import update_base
from bnp_models.moves.partitions.collapsed_rows import RESEAT, reseat_rows
from bnp_models.moves.partitions.state import (
    count_sizes,
    draw_atoms,
    fill_missing,
    new_clusters,
    sum_rows,
)
from bnp_models.moves.partitions.urn import UPDATE, Learner, Urn
from bnp_models.moves.starts import partition_start
from bnp_models.priors.partitions import PartitionRV
from bnp_models.processes.labels import by_first_appearance

# A draw costs PyMC about as much as a sweep over a thousand rows, and takes memory. So small
# tables get several sweeps per draw.
ROWS_PER_DRAW = 2100
MOST_SWEEPS = 10
MEMORY = 0.9  # Of the running mean of the proposals that tuning asks for.
SEARCH_DRAWS = 50  # The first of tuning, which try to split every cluster.


class Prior(NamedTuple):
    """The variables of a prior over labels that the step owns, and its parameters."""

    owned: list[TensorVariable]
    hypers: Mapping[str, TensorVariable]
    domains: Mapping[str, Domain]
    update: Callable[..., None] | None  # Of those with default priors, inside each sweep.


class PartitionStep(FamiliesStep):
    """Rows, split-merge and hyperparameters, with the atoms integrated out and then redrawn."""

    takes_outcomes = True  # The dispatcher then puts this step inside an `OutcomeStep`.

    def __init__(
        self,
        model: pm.Model,
        offered: set[TensorVariable],
        z: TensorVariable,
        table: TensorVariable | None = None,
    ) -> None:
        self.fixed_labels, prior, n_rows = None, Prior([], {}, {}, None), z.type.shape[0]
        if z in offered and isinstance(z.owner.op, PartitionRV) and z.ndim == 1:
            self.op, self.z_name, slots = z.owner.op, z.name, z.owner.op.slots
            prior = self._prior(model, offered, z)
            self.caps = self.op.caps if slots < self.op.n else []
        elif z in model.free_RVs:
            raise ValueError(f"The Gibbs step cannot update {z.name!r} as the model defines it.")
        else:  # pm.do or pm.observe has fixed them.
            self.fixed_labels = extract_obs_data(model.rvs_to_values.get(z, z))
        owned, hypers, domains, update = prior
        super().__init__(model, offered, table, n_rows, owned, hypers, domains)
        if not owned:
            slots = self.vars[0].type.shape[0]
        elif table is None:
            self.describe_labels(model, z)
        self.has_fast_start, likelihood = table is not None, self.likelihood
        self.clusters = new_clusters(n_rows, slots, likelihood.n_stats, likelihood.n_atom)
        self.count_moves(z, ["split_merge"], unused=[] if owned else ["split_merge"])
        # Until a point is loaded, these serve only to compile.
        learned = [encode(self.priors.get(key)) for key in domains if update]
        hyperpriors = np.concatenate([encode(None), *learned])
        self.urn, self.learner = Urn(0.0, np.ones(slots + 1)), Learner(0, np.empty(0), hyperpriors)
        work = max(n_rows, n_rows * len(likelihood.order) // 8)
        self.sweeps = min(max(ROWS_PER_DRAW // work, 1), MOST_SWEEPS)
        self.is_small, self.repeats = self.sweeps > 1, 1
        self.proposals, width = FEWEST_PROPOSALS, len(likelihood.warped_lines)
        # A row's pull on its cluster's covariance matters only beside few other rows.
        self.collapses = likelihood.weighted and width > 2 and n_rows < 100 * width**2
        self.compile(self._rehearse)

    def _rehearse(self) -> None:
        self._sweep(0)
        if len(self.learner.hyperpriors) and self.op.own_update:
            address_of(self.op.own_update, UPDATE)

    def _prior(self, model: pm.Model, offered: set[TensorVariable], z: TensorVariable) -> Prior:
        return Prior([z], self.op.named(z.owner.inputs), self.op.domains, self.op.own_update)

    def _set_urn(self) -> None:
        urn = self.op.urn(self.op.n, self.op.slots, **self.prior_hypers)
        self.urn = urn._replace(outcome=self.urn.outcome)
        if self.op.own_update and len(hyperpriors := self.learner.hyperpriors):
            values = np.array([*self.prior_hypers.values()])
            self.learner = Learner(address_of(self.op.own_update, UPDATE), values, hyperpriors)

    def _fast_start(self, most: int) -> np.ndarray:
        return partition_start(self.rng, self._as_numbers(), most)

    def _sweep(self, n_sweeps: int, done: int = 0) -> None:
        state = self.likelihood.blocks, self.clusters, self.urn, self.learner, self.entries
        reseat = address_of(reseat_rows, RESEAT) if self.collapses else 0
        searching = bool(self.atom_names) and self.iteration < min(SEARCH_DRAWS, self.n_tune // 2)
        effort = Effort(self.proposals, reseat, searching)
        sweep(self.rng, *state, (done, done + n_sweeps), effort, self.tally[0])
        self.prior_hypers.update(zip(self.prior_hypers, self.learner.values.tolist(), strict=False))

    def _load(self, point: Point) -> None:
        if self.load_hypers(point) and self.fixed_labels is None:
            self._set_urn()
        if self.iteration == 0 and not self.resuming:
            self._start(point[self.z_name] if self.fixed_labels is None else self.fixed_labels)
            return
        self.likelihood.renew_cells()
        if self.fixed_labels is None:
            self.clusters.z[:] = point[self.z_name]
        for key, name in self.atom_names.items():
            self.clusters.atoms[:, self.likelihood.atom_index[key]] = point[name]
        if self.iteration == 0:
            if self.fixed_labels is not None:
                self.clusters.z[:] = self.fixed_labels
            count_sizes(self.clusters)
            fill_missing(self.rng, self.likelihood.blocks, self.clusters)

    def _start(self, labels: np.ndarray) -> None:
        self.likelihood.reset()
        self.likelihood.renew_cells()
        slots = len(self.clusters.sizes)
        if labels.min() < 0 or labels.max() >= slots:
            if self.fixed_labels is not None or len(np.unique(labels)) > slots:
                raise ValueError(f"The given labels do not fit in max_clusters={slots} slots.")
            labels = by_first_appearance(labels)
        elif self.fixed_labels is None and np.array_equal(labels, self.op.start()):
            most = 1 + int(np.count_nonzero(self.urn.opening[1:slots]))
            if self.fast_start:
                labels = self._fast_start(most)
            else:
                disperse(self.rng, self.likelihood.blocks, self.clusters, most)
                labels = self.clusters.z
        self.clusters.z[:] = labels
        settle(self.rng, self.likelihood.blocks, self.clusters)

    def _as_numbers(self) -> np.ndarray:
        """Return the cells, with each categorical column as an indicator per level."""
        columns = [column for group in self.groups for column in group.columns]
        cells = self.likelihood.blocks.x[self.likelihood.lines[self.likelihood.order]]
        return np.column_stack(
            [
                x[:, None] == np.arange(len(column.levels)) if column.type == "categorical" else x
                for column, x in zip(columns, cells, strict=True)
            ]
        ).astype(float)

    def update(self, point: Point) -> tuple[Point, int]:
        self._load(point)
        likelihood, clusters, values = self.likelihood, self.clusters, {}
        if self.fixed_labels is None:
            if likelihood.weighted:
                self._adapt()
            self._sweep(self.sweeps * self.repeats)
            values[self.z_name] = self._labels().astype(self.op.dtype)
        else:
            fill_missing(self.rng, likelihood.blocks, clusters)
            sum_rows(likelihood.blocks, clusters)
            update_base(self.rng, likelihood.blocks, clusters, self.entries)
            draw_atoms(self.rng, likelihood.blocks, clusters)
        clusters.atoms[clusters.sizes == 0] = 0
        values |= self.parameters(point, clusters.atoms)
        return values, int(bool(self.caps) and clusters.sizes.all() and self.urn.opening[-1] > 0)

    def _adapt(self) -> None:
        if self.iteration == 0:
            self.repeats, self._wanted, self._history = 1, 0.0, list[np.ndarray]()
        # In one or two columns, single rows soon do what a split or a merge would.
        if (self.tune or self.iteration == 0) and len(self.likelihood.warped_lines) > 2:
            memory = MEMORY if self.iteration else 0
            self._wanted += (1 - memory) * (proposals_for(self.clusters.sizes) - self._wanted)
            self.proposals = round(self._wanted)
        if self.is_small and not self.sweeps_given and self.iteration >= self.n_tune // 2:
            if self.iteration < self.n_tune:
                self._history.append(self.clusters.sizes.copy())
            elif self.iteration == self.n_tune:
                self.repeats = repeats_for(np.array(self._history))

    def _labels(self) -> np.ndarray:
        if self.op.ordered:
            return by_first_appearance(self.clusters.z)
        if not self.atom_names:
            return self.rng.permutation(self.op.slots)[self.clusters.z]
        return self.clusters.z  # Nothing can see a mixture's labels, so they need no shuffling.


def mixture_step(
    model: pm.Model, offered: set[TensorVariable], table: TensorVariable
) -> PartitionStep:
    """Return the step for the mixture whose table this is."""
    return PartitionStep(model, offered, table.owner.op.named(table.owner.inputs)["z"], table)
