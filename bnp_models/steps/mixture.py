"""The Gibbs step for a Chinese restaurant process, with a conjugate mixture below it or nothing."""

from typing import Any

import numpy as np
from pymc.pytensorf import extract_obs_data

from bnp_models.distributions.crp import CRPRV
from bnp_models.families.hyperpriors import encode
from bnp_models.inputs.arguments import DISCOUNT, FINITE, check_crp
from bnp_models.kernels.mixture.hyperparameters import update_base
from bnp_models.kernels.mixture.state import (
    count_sizes,
    draw_atoms,
    fill_missing,
    new_clusters,
    tally,
)
from bnp_models.kernels.mixture.sweep import disperse, settle, sweep
from bnp_models.processes.labels import by_first_appearance
from bnp_models.steps.bases import FamiliesStep
from bnp_models.steps.block import Point
from bnp_models.steps.starts import partition_start

# A draw costs PyMC about as much as a sweep over a thousand rows, and takes memory. So small
# tables get several sweeps per draw.
ROWS_PER_DRAW = 2100
MOST_SWEEPS = 10


class PartitionStep(FamiliesStep):
    """Rows, split-merge and hyperparameters, with the atoms integrated out and then redrawn."""

    def __init__(self, model: Any, offered: set[Any], z: Any, table: Any = None) -> None:
        self.fixed_labels, hypers, owned, n_rows = None, {}, [], z.type.shape[0]
        domains = {"concentration": FINITE, "discount": DISCOUNT}
        if z in offered and isinstance(z.owner.op, CRPRV) and z.ndim == 1:
            self.op, self.z_name, slots = z.owner.op, z.name, z.owner.op.slots
            hypers, owned = dict(zip(domains, z.owner.inputs[2:], strict=True)), [z]
            self.caps = [("max_clusters", slots)] if slots < self.op.n else []
        elif z in model.free_RVs:
            raise ValueError(f"The Gibbs step cannot update {z.name!r} as the model defines it.")
        else:  # pm.do or pm.observe has fixed them.
            self.fixed_labels = extract_obs_data(model.rvs_to_values.get(z, z))
        super().__init__(model, offered, table, n_rows, owned, hypers, domains)
        if not owned:
            slots = self.vars[0].type.shape[0]
        elif table is None:
            self.describe_labels(model, z)
        self.has_fast_start, likelihood = table is not None, self.likelihood
        self.clusters = new_clusters(n_rows, slots, likelihood.n_stats, likelihood.n_atom)
        self.concentration_prior = encode(self.priors.get("concentration"))
        work = max(n_rows, n_rows * len(likelihood.order) // 8)
        self.sweeps = min(max(ROWS_PER_DRAW // work, 1), MOST_SWEEPS)
        self._sweep(0)  # Compile now, or every worker would do it alone.

    def _sweep(self, n_sweeps: int) -> None:
        crp = self.prior_hypers
        crp["concentration"] = sweep(
            self.rng,
            self.likelihood.blocks,
            self.clusters,
            crp["concentration"],
            crp["discount"],
            self.concentration_prior,
            self.entries,
            n_sweeps,
        )

    def _load(self, point: Point) -> None:
        self.load_hypers(point)
        if self.prior_hypers["concentration"] <= -self.prior_hypers["discount"]:
            check_crp(**self.prior_hypers)
        if self.iteration == 0 and not self.resuming:
            self._start(point[self.z_name] if self.fixed_labels is None else self.fixed_labels)
            return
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
        slots = len(self.clusters.sizes)
        if labels.min() < 0 or labels.max() >= slots:
            if self.fixed_labels is not None or len(np.unique(labels)) > slots:
                raise ValueError(f"The given labels do not fit in max_clusters={slots} slots.")
            labels = by_first_appearance(labels)
        elif self.fixed_labels is None and np.array_equal(labels, self.op.start()):
            if self.fast_start:
                labels = partition_start(self.rng, self._as_numbers(), slots)
            else:
                disperse(self.rng, self.likelihood.blocks, self.clusters)
                labels = self.clusters.z
        self.clusters.z[:] = labels
        settle(self.rng, self.likelihood.blocks, self.clusters)

    def _as_numbers(self) -> np.ndarray:
        """Return the cells, with each categorical column as an indicator per level."""
        columns = [column for group in self.groups for column in group.columns]
        return np.column_stack(
            [
                x[:, None] == np.arange(len(column.levels)) if column.type == "categorical" else x
                for column, x in zip(columns, self.likelihood.blocks.x, strict=True)
            ]
        ).astype(float)

    def update(self, point: Point) -> tuple[Point, int]:
        self._load(point)
        likelihood, clusters, values = self.likelihood, self.clusters, {}
        if self.fixed_labels is None:
            self._sweep(self.sweeps)
            values[self.z_name] = self._labels().astype(self.op.dtype)
        else:
            fill_missing(self.rng, likelihood.blocks, clusters)
            tally(likelihood.blocks, clusters)
            update_base(self.rng, likelihood.blocks, clusters, self.entries)
            draw_atoms(self.rng, likelihood.blocks, clusters)
        clusters.atoms[clusters.sizes == 0] = 0
        values |= self.parameters(point, clusters.atoms)
        return values, int(bool(self.caps) and clusters.sizes.all())

    def _labels(self) -> np.ndarray:
        if self.op.option:
            return by_first_appearance(self.clusters.z)
        if not self.atom_names:
            return self.rng.permutation(self.op.slots)[self.clusters.z]
        return self.clusters.z  # Nothing can see a mixture's labels, so they need no shuffling.


def mixture_step(model: Any, offered: set[Any], table: Any) -> PartitionStep:
    """Return the step for the mixture whose table this is."""
    return PartitionStep(model, offered, table.owner.op.named(table.owner.inputs)["z"], table)
