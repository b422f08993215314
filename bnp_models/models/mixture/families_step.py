"""What the steps share whose likelihood is a table of conjugate families."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import BlockStep, Point
from bnp_models.bridge.graph import observed_values, require_private
from bnp_models.compiling import side_by_side
from bnp_models.families.likelihood import Group, Likelihood
from bnp_models.inputs.arguments import Domain
from bnp_models.models.mixture.variables import AtomRV
from bnp_models.moves.partitions.base_measure import Learned, learned_entries


class FamiliesStep(BlockStep):
    """A step that owns some labels, the atoms below them, and the base measure's defaults.

    `table` is the observed variable, or None for a prior on `n_rows` rows with nothing below it.
    """

    takes_outcomes = False  # Whether the labels may have the user's variables below them too.

    def __init__(
        self,
        model: pm.Model,
        offered: set[TensorVariable],
        table: TensorVariable,
        n_rows: int,
        labels: list[TensorVariable],
        hypers: Mapping[str, TensorVariable],
        domains: Mapping[str, Domain],
    ) -> None:
        self.groups: Sequence[Group] = () if table is None else table.owner.op.recipe.groups
        self._table_name = None if table is None else table.name
        inputs = _table_inputs(offered, table, self.groups)
        atoms = {name: inputs[name] for group in self.groups for name in group.family.atoms}
        base = {g.hyper_name(h): g.family.domain(h) for g in self.groups for h in g.family.hypers()}
        owned = [*labels, *atoms.values()]
        private = [rv for rv in owned if not (self.takes_outcomes and rv is inputs.get("z"))]
        require_private(model, private, [*owned, table])
        hypers = {name: inputs[name] for name in base} | {**hypers}
        super().__init__(model, offered, owned, hypers, base | {**domains})
        self.likelihood = Likelihood((), np.empty((n_rows, 0)))
        self.read_data(model)
        self.atom_names = {key: rv.name for key, rv in atoms.items()}
        self.prior_hypers: dict[str, float | np.ndarray] = dict.fromkeys(domains, 0.5)

    def observed(self, model: pm.Model) -> list[TensorVariable]:
        return [rv for rv in model.observed_RVs if rv.name == self._table_name]

    def read_data(self, model: pm.Model) -> None:
        for table in self.observed(model):
            self.likelihood = Likelihood(self.groups, observed_values(model, table))
        self._entries: Learned | None = None

    @property
    def entries(self) -> Learned:
        """The base measure's hyperparameters that this step updates."""
        if self._entries is None:
            priors = {k: v for k, v in self.priors.items() if k in self.likelihood.hyper_index}
            self._entries = learned_entries(self.likelihood, priors)
        return self._entries

    def compile(self, rehearse: Callable[[], object]) -> None:
        """Compile now, or every worker would do it alone. `rehearse` must call no family."""
        hypers = dict(self.prior_hypers)
        with side_by_side(rehearse):
            self.likelihood.reset()
            self._entries, self.prior_hypers = None, hypers

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_entries": None}  # Addresses mean nothing in another process.

    def load_hypers(self, point: Point) -> bool:
        """Read every hyperparameter. Tell whether the prior over labels may have changed."""
        values, changed = self.read_hypers(point), self.iteration == 0
        for group in self.groups if len(values) > len(self.learned) else ():
            names = {h: group.hyper_name(h) for h in group.family.hypers()}
            theirs = {h: values[k] for h, k in names.items() if k in values.keys() - self.learned}
            group.family.check(theirs, len(group.columns))
        for key, value in values.items():
            if key in self.prior_hypers:
                now = value.astype(float) if value.ndim else float(value)
                changed |= bool(value.ndim or now != self.prior_hypers[key])
                self.prior_hypers[key] = now
            else:
                self.likelihood.set(key, value)
        return changed

    def parameters(self, point: Point, atoms: np.ndarray) -> Point:
        """Return the model's variables for `atoms` and for the learned hyperparameters."""
        index = self.likelihood.atom_index
        values = {
            name: atoms.take(index[key], axis=1).astype(point[name].dtype, copy=False)
            for key, name in self.atom_names.items()
        }
        self.likelihood.note_cells()
        for key, name in self.learned.items():
            if key in self.prior_hypers:
                values[name] = np.asarray(self.prior_hypers[key])
            else:
                values[name] = np.asarray(self.likelihood.get(key, point[name].ndim))
        return values


def _table_inputs(
    offered: set[TensorVariable], table: TensorVariable, groups: Sequence[Group]
) -> dict[str, TensorVariable]:
    """Collect the labels, atoms and hyperparameters that a table's variables name."""
    inputs = {} if table is None else table.owner.op.named(table.owner.inputs)
    for name in (name for group in groups for name in group.family.atoms):
        atom = inputs[name]
        if atom not in offered or not isinstance(atom.owner.op, AtomRV):
            raise ValueError(
                f"The Gibbs step integrates {atom.name or name!r} out, so it cannot be fixed, "
                "replaced or given to another step."
            )
        inputs |= atom.owner.op.named(atom.owner.inputs)
    return inputs
