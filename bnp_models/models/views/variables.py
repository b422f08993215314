"""The random variables of multi-view clustering. `bnp_models.models.views.prior` has the law.

``z`` holds the restaurants that some column uses, and ``view`` each column's slot in it, or -1 for
the background. Row k of an atom belongs to table k of each column's own view.
"""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from bnp_models._pymc import laws
from bnp_models._pymc.labels import label_dtype, with_labels
from bnp_models._pymc.recipes import RecipeRV
from bnp_models.families.family import Law, shape_of
from bnp_models.families.likelihood import Group
from bnp_models.models.mixture.variables import join_groups, with_hypers
from bnp_models.priors.sparse_crp import SparseCRPProductRV


class UsedRestaurantsRV(SparseCRPProductRV):
    """The restaurants that have a column."""

    __props__ = (*SparseCRPProductRV.__props__, "n_columns", "most_tables")
    n_columns: int
    most_tables: int  # The storage for one view's tables.
    name = "used_restaurants"
    _print_name = ("UsedRestaurants", "\\operatorname{UsedRestaurants}")
    stands_alone = False

    @property
    def caps(self) -> list[tuple[str, int]]:  # type: ignore[override]
        return [("max_views", self.slots), ("max_clusters", self.most_tables)]

    def _simulate(self, rng: np.random.Generator, **parameters: float) -> np.ndarray:
        every = super()._simulate(rng, **parameters)
        counts = rng.multinomial(self.n_columns, rng.dirichlet(np.ones(every.shape[1] + 1)))
        return every[:, counts[1:] > 0]

    def _exceeded_cap(self, used: np.ndarray) -> str | None:
        if used.shape[1] > self.slots:
            return f"max_views={self.slots}"
        fits = used.max(initial=0) < self.most_tables
        return None if fits else f"max_clusters={self.most_tables}"

    def log_probability(
        self, z: TensorVariable, gamma: TensorVariable, d: TensorVariable
    ) -> TensorVariable:
        size, width = self.size, self.n_columns
        n_views, inverse = pt.sum(z.max(0) > 0), 1 / (1 - d + np.arange(self.n - 1))
        if math.isinf(size):
            mean = gamma * inverse.sum()
            log_odds = pt.log(mean)
        else:
            exposure = pt.log1p(gamma / size * inverse).sum()
            mean = -size * pt.expm1(-exposure)
            log_odds = pt.log(mean) + exposure
        # Term u has u unused restaurants, relative to none. Later terms are lost in rounding.
        u = pt.arange(pt.minimum(pt.ceil(mean + 10 * mean**0.5 + 50), size - n_views).astype(int))
        rises = log_odds + pt.log((1 - (n_views + u) / size) / (u + 1.0))
        terms = pt.concatenate([pt.zeros(1), pt.cumsum(rises)])
        k = (n_views + pt.arange(terms.shape[0])).astype("float64")
        unused = pt.logsumexp(terms + pt.gammaln(k + 1) - pt.gammaln(k + width + 1))
        total = super().log_probability(z, gamma, d) + unused + _log_ways(n_views, width)
        return pt.where(z.max() < self.most_tables, total, -np.inf)


def _log_ways(n_views: TensorVariable, n_columns: int) -> TensorVariable:
    """Log of the sum of prod m! over the ways to give each view a column: D! C(D, V)."""
    n_views = n_views.astype("float64")
    choices = pt.gammaln(n_views + 1) + pt.gammaln(n_columns - n_views + 1)
    return 2 * math.lgamma(n_columns + 1) - choices


class ViewRV(RecipeRV):
    """Each column's view."""

    _print_name = ("ColumnViews", "\\operatorname{ColumnViews}")

    def make_node(self, *inputs: Variable) -> Apply:
        return with_labels(super().make_node(*inputs))


class ViewsTableRV(RecipeRV):
    """The table, given views and atoms. Its log density has one entry per row."""

    _print_name = ("ViewsLikelihood", "\\operatorname{ViewsLikelihood}")


class ViewRecipe(NamedTuple):
    """The law of the columns' views given "z": every restaurant in it gets at least one."""

    n_columns: int

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the law."""
        active, width = inputs["z"].max(0) > 0, self.n_columns
        n_views, n_slots = active.sum(), inputs["z"].type.shape[1]
        slot_of_group = pt.concatenate([[-1], pt.argsort(~active, kind="mergesort")])

        def as_views(groups: TensorVariable) -> TensorVariable:
            return pt.specify_shape(slot_of_group[groups], width).astype(label_dtype(n_slots))

        def logp(value: TensorVariable) -> TensorVariable:
            counts = pt.eq(value[:, None], np.arange(-1, n_slots)).sum(0).astype("float64")
            valid = pt.all(pt.eq(counts[1:] > 0, active)) & pt.eq(counts.sum(), width)
            total = pt.gammaln(counts + 1).sum() - _log_ways(n_views, width)
            return pt.where(valid, total, -np.inf)

        # Dirichlet(1) weights make all group sizes equally likely: cut a row at random places.
        cuts, order = (pt.argsort(pm.Uniform.dist(shape=width)) for _ in range(2))
        groups, position = pt.cumsum((cuts < n_views).astype(int))[order], np.arange(1, width + 1)
        return Law(as_views(groups), logp, as_views(pt.where(position <= n_views, position, 0)))


def _labels(inputs: dict[str, TensorVariable], group: Group) -> TensorVariable:
    """Return the table of every cell of a group, rows by columns."""
    view = inputs["view"][list(group.positions)]
    return inputs["z"][:, pt.maximum(view, 0)] * (view >= 0)


def _spread_out(per_column: TensorVariable, group: Group, atom: str) -> TensorVariable:
    """Repeat each column's entry for all the entries that it has in an atom."""
    lengths = [shape_of(group.family.atoms[atom], (column,))[0] for column in group.columns]
    return per_column[:, np.repeat(np.arange(len(lengths)), lengths)]


def _pick(value: TensorVariable, tables: TensorVariable, group: Group, atom: str) -> TensorVariable:
    tables = _spread_out(tables, group, atom)
    return value[tables, np.arange(value.type.shape[1])]


def _given(
    group: Group, inputs: dict[str, TensorVariable], tables: TensorVariable, length: int
) -> SimpleNamespace:
    given = with_hypers(group, inputs, length)
    for atom in group.family.atoms.keys() & inputs.keys():
        setattr(given, atom, _pick(inputs[atom], tables, group, atom))
    return given


class ViewAtomRecipe(NamedTuple):
    """The prior of one atom, given "z", "view", the hyperparameters and earlier atoms."""

    group: Group
    atom: str
    slots: int

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the law."""
        group, table = self.group, np.arange(self.slots)[:, None]
        occupied = table <= _labels(inputs, group).max(0)
        source = table * occupied  # Empty tables borrow the first's values, so terms are finite.
        law = group.family.atom_law(laws, self.atom, _given(group, inputs, source, self.slots))
        shape = (self.slots, *shape_of(group.family.atoms[self.atom], group.columns))
        mask = _spread_out(occupied, group, self.atom)

        def logp(value: TensorVariable) -> TensorVariable:
            value = _pick(pt.specify_shape(value, shape), source, group, self.atom)
            return pt.where(occupied, law.logp(value), 0.0).sum()

        draw = pt.specify_shape(pt.where(mask, law.draw, 0.0), shape)
        return Law(draw, logp, pt.where(mask, law.typical, 0.0))


class ViewsTableRecipe(NamedTuple):
    """The law of the whole table, given "z", "view", the atoms and the hyperparameters."""

    groups: tuple[Group, ...]

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the law."""
        n_rows = inputs["z"].type.shape[0]
        given = [_given(group, inputs, _labels(inputs, group), n_rows) for group in self.groups]
        return join_groups(self.groups, given, n_rows)
