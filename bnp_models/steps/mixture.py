"""The Gibbs step for a Chinese restaurant process, with a conjugate mixture below it or nothing."""

from typing import Any

import numpy as np
from pymc.pytensorf import extract_obs_data

from bnp_models.distributions.crp import CRPRV
from bnp_models.distributions.mixture import AtomRV, MixtureRV
from bnp_models.families.hyperpriors import encode
from bnp_models.families.likelihood import Likelihood
from bnp_models.inputs.arguments import DISCOUNT, FINITE, check_crp
from bnp_models.kernels.mixture.hyperparameters import learned_entries, update_base
from bnp_models.kernels.mixture.state import draw_atoms, fill_missing, new_clusters, tally
from bnp_models.kernels.mixture.sweep import disperse, settle, sweep
from bnp_models.processes.labels import by_first_appearance
from bnp_models.steps.block import BlockStep, Point
from bnp_models.steps.graph import observed_values, require_private
from bnp_models.steps.starts import partition_start

# A draw costs PyMC about as much as a sweep over a thousand rows, and takes memory. So small
# tables get several sweeps per draw.
ROWS_PER_DRAW = 2100
MOST_SWEEPS = 10


class PartitionStep(BlockStep):
    """Rows, split-merge and hyperparameters, with the atoms integrated out and then redrawn."""

    def __init__(self, model: Any, offered: set[Any], z: Any, table: Any = None) -> None:
        inputs = {} if table is None else _mixture_inputs(model, offered, table)
        self.groups = groups = () if table is None else table.owner.op.recipe.groups
        atoms = {name: inputs[name] for group in groups for name in group.family.atoms}
        domains = {g.hyper_name(h): g.family.domain(h) for g in groups for h in g.family.hypers()}
        hypers = {name: inputs[name] for name in domains}
        self.fixed_labels = None
        if z in offered and isinstance(z.owner.op, CRPRV) and z.ndim == 1:
            self.op, self.z_name, slots = z.owner.op, z.name, z.owner.op.slots
            hypers |= dict(zip(("concentration", "discount"), z.owner.inputs[2:], strict=True))
            owned = [z, *atoms.values()]
            self.caps = [("max_clusters", slots)] if slots < self.op.n else []
        elif z in model.free_RVs:
            raise ValueError(f"The Gibbs step cannot update {z.name!r} as the model defines it.")
        else:  # pm.do or pm.observe has fixed them.
            self.fixed_labels = extract_obs_data(model.rvs_to_values.get(z, z))
            owned = list(atoms.values())
            slots = owned[0].type.shape[0]
        self.has_fast_start = table is not None
        self._table_name = None if table is None else table.name
        require_private(model, owned, [*owned, table])
        domains |= {"concentration": FINITE, "discount": DISCOUNT}
        super().__init__(model, offered, owned, hypers, domains)

        values = np.empty((z.type.shape[0], 0)) if table is None else observed_values(model, table)
        self.atom_names = {key: rv.name for key, rv in atoms.items()}
        self.likelihood = likelihood = Likelihood(groups, values)
        self.clusters = new_clusters(len(values), slots, likelihood.n_stats, likelihood.n_atom)
        base_priors = {k: prior for k, prior in self.priors.items() if k != "concentration"}
        self.entries = learned_entries(likelihood, base_priors)
        self.concentration_prior = encode(self.priors.get("concentration"))
        self.crp = {"concentration": 1.0, "discount": 0.0}
        self.sweeps = min(max(ROWS_PER_DRAW // max(len(values), values.size // 8), 1), MOST_SWEEPS)
        self._sweep(0)  # Compile now, or every worker would do it alone.

    def observed(self, model: Any) -> list[Any]:
        return [rv for rv in model.observed_RVs if rv.name == self._table_name]

    def _sweep(self, n_sweeps: int) -> None:
        self.crp["concentration"] = sweep(
            self.rng,
            self.likelihood.blocks,
            self.clusters,
            self.crp["concentration"],
            self.crp["discount"],
            self.concentration_prior,
            self.entries,
            n_sweeps,
        )

    def _load(self, point: Point) -> None:
        values = self.read_hypers(point)
        for group in self.groups:
            names = {h: group.hyper_name(h) for h in group.family.hypers()}
            theirs = {h: values[k] for h, k in names.items() if k in values.keys() - self.learned}
            group.family.check(theirs, len(group.columns))
        for key, value in values.items():
            if key in self.crp:
                self.crp[key] = float(value)
            else:
                self.likelihood.set(key, value)
        if self.crp["concentration"] <= -self.crp["discount"]:
            check_crp(**self.crp)
        if self.iteration == 0:
            self._start(point[self.z_name] if self.fixed_labels is None else self.fixed_labels)
            return
        if self.fixed_labels is None:
            self.clusters.z[:] = point[self.z_name]
        for key, name in self.atom_names.items():
            self.clusters.atoms[:, self.likelihood.atom_index[key]] = point[name]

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
        for key, name in self.atom_names.items():
            values[name] = clusters.atoms.take(likelihood.atom_index[key], axis=1)
        for key, name in self.learned.items():
            value = self.crp[key] if key in self.crp else likelihood.get(key, point[name].ndim)
            values[name] = np.asarray(value)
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


def _mixture_inputs(model: Any, offered: set[Any], table: Any) -> dict[str, Any]:
    """Collect the labels, atoms and hyperparameters that a mixture's variables name."""
    assert isinstance(table.owner.op, MixtureRV)
    inputs = table.owner.op.named(table.owner.inputs)
    for group in table.owner.op.recipe.groups:
        for name in group.family.atoms:
            atom = inputs[name]
            if atom not in offered or not isinstance(atom.owner.op, AtomRV):
                raise ValueError(
                    f"The Gibbs step integrates {atom.name or name!r} out, so it cannot be fixed, "
                    "replaced or given to another step."
                )
            inputs |= atom.owner.op.named(atom.owner.inputs)
    return inputs
