"""Each row's likelihood given the other rows' labels, with its own summed out.

Under one draw a row joins slot k with the urn's weight, and the slots that no other row has share
the weight of a new table. Their atoms are averaged over fresh draws from the prior, and the draw's
own atoms count as one of those, as in Neal's (2000) Algorithm 8. So the reciprocal is an exact
importance weight for any number of fresh draws, and more of them only make it steadier.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy.special import logsumexp

from bnp_models.bridge.graph import Reader, above_data
from bnp_models.errors import warn
from bnp_models.inputs.table import quoted
from bnp_models.models.own.density import ModelDensity
from bnp_models.models.own.graph.marks import NONE
from bnp_models.models.own.graph.roles import Roles
from bnp_models.models.own.graph.slot_axes import other_picked
from bnp_models.models.own.labels import Partition
from bnp_models.models.own.moves.relabel import treats_labels_alike
from bnp_models.models.own.moves.target import State, Target, tabulate


class LeftOut:
    """The log likelihoods of a hand-written model's rows."""

    def __init__(self, model: pm.Model, z: TensorVariable, prior_draws: int) -> None:
        free = above_data(model)
        self.roles = roles = Roles(model, z, free, set(model.free_RVs) - {z, *free})
        self.prior, self.prior_draws = self._checked(roles), prior_draws
        self.name = "+".join(each.name for each in roles.children)
        marks = roles.likelihood.trace({roles.layout.z.name: np.arange(z.owner.op.n)}, {})
        if np.any(marks == NONE):
            raise ValueError(
                f"Some terms of {self.name!r} see no label of {z.name!r}, so they belong to no "
                "row. Make them a variable of their own."
            )
        if others := [rv.name for rv in other_picked(roles)]:
            warn(
                f"{quoted(others)} cannot be drawn afresh slot by slot, so prior_draws does not "
                "apply, and a new cluster has only the values in each draw's empty slots. Trust "
                "LOO only for rows whose Pareto k is low.",
                UserWarning,
            )
        self.rows = np.unique(marks)
        self.density = ModelDensity(roles, roles.layout, {})
        self.hypers = Reader(model, z.owner.op.named(z.owner.inputs))

    @staticmethod
    def _checked(roles: Roles) -> Partition:
        model, name = roles.model, roles.z.name
        if not isinstance(roles.prior, Partition):
            raise ValueError(f"Only a CRP's or an MFM's labels can be summed out, not {name!r}.")
        if latent := [each.name for each in roles.children if each in model.free_RVs]:
            raise ValueError(
                f"{quoted(latent)} lies between {name!r} and the data, so a row's likelihood would "
                "be an integral over it. Write the model with it integrated out. For a normal "
                "effect below normal data, add the two variances."
            )
        potentials = [each.name for each in roles.children if each in model.potentials]
        if not roles.children or 0 < len(potentials) < len(roles.children):
            raise ValueError(
                f"The likelihood below {name!r} must be observed variables, or else potentials. "
                f"It has {quoted([each.name for each in roles.children]) or 'neither'}."
            )
        if roles.owners is None:
            raise ValueError(
                f"The likelihood below {name!r} does not factorise over its rows, so no row can be "
                "left out alone."
            )
        return roles.prior

    def __call__(
        self, rng: np.random.Generator, points: Iterable[Mapping[str, np.ndarray]]
    ) -> np.ndarray:
        """Return draws by `rows`."""
        roles, found = self.roles, list[np.ndarray]()
        assert roles.owners is not None
        target = self.density.target(roles.point, roles.owners)
        self.density.draws.seed(rng)
        for point in ({**roles.point, **each} for each in points):
            self.density.condition_on(point)
            state, hypers = roles.layout.pack(point), self.hypers.constants | self.hypers(point)
            if not found and self.prior.ordered and not treats_labels_alike(rng, target, state):
                raise ValueError(
                    f"The model does not treat all labels of {roles.z.name!r} alike, and leaving "
                    "a row out would renumber them. Give it max_clusters."
                )
            weights = self.prior.condition_on(**{k: v.astype(float)[()] for k, v in hypers.items()})
            with np.errstate(all="ignore"):
                found.append(self._one(target, state, weights.base, weights.discount)[self.rows])
        return np.array(found)

    def _one(self, target: Target, state: State, base: np.ndarray, discount: float) -> np.ndarray:
        z, n_slots = state.z[:, 0].copy(), state.atoms.shape[1]
        sizes, table = (
            np.bincount(z, minlength=n_slots),
            tabulate(target, state, 0, np.arange(n_slots)),
        )
        others = sizes[:, None] - (np.arange(n_slots)[:, None] == z)
        n_tables = np.count_nonzero(others, axis=0)
        weights = np.where(others, others - discount, base[n_tables] / (n_slots - n_tables))
        spare = np.flatnonzero(sizes <= 1)
        if len(spare) and state.atoms.size:
            rounds = math.ceil(self.prior_draws / max(int(np.sum(sizes == 0)), 1))
            total = table[spare]
            for _ in range(rounds - 1):
                state.atoms[:] = self.density.draw_atoms(state)
                total = np.logaddexp(total, tabulate(target, state, 0, spare))
            table[spare] = np.where(others[spare], table[spare], total - math.log(rounds))
        return logsumexp(table + np.log(weights / weights.sum(0)), axis=0)
