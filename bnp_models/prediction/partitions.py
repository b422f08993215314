"""The predictive of the mixture and of the views. A mixture is one view with every column."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from bnp_models.families.blocks import Blocks, log_likelihood, log_predictive
from bnp_models.families.likelihood import Likelihood
from bnp_models.kernels.mixture.state import fill_missing, new_clusters
from bnp_models.kernels.prediction.tables import (
    NEW_ROW,
    Restaurant,
    complete_rows,
    log_carriers,
    restaurant_of,
    seat_rows,
)
from bnp_models.kernels.views.state import BACKGROUND, FEWEST_TABLES
from bnp_models.posterior.result import Component
from bnp_models.prediction.predictive import Predictive, Seating


class PartitionPredictive(Predictive):
    """Each view seats the row by itself, and the background never opens a table."""

    def __init__(self, part: Component) -> None:
        super().__init__(part)
        self.likelihood = Likelihood(part.groups, self.table.values, predicting=True)
        self.hypers = {key: part.flat(key) for key in self.likelihood.hyper_index}
        self.discount = part.flat("discount")
        if part.has_views:
            self.view = part.flat("view")[:, self.likelihood.order]
            self.concentration = part.flat("gamma") / part.size - self.discount
        else:
            self.concentration = part.flat("concentration")
        self._atom_draws: dict[str, np.ndarray] = {}

    def _atoms(self, draw: int) -> np.ndarray:
        index = self.likelihood.atom_index
        self._atom_draws = self._atom_draws or {key: self.part.flat(key) for key in index}
        atoms = np.zeros((self.part.spec["slots"][-1], self.likelihood.n_atom))
        for key, draws in self._atom_draws.items():
            atoms[:, index[key]] = draws[draw]
        return atoms

    def _restaurants(self, draw: int) -> Iterator[tuple[int, Blocks, Restaurant]]:
        for key, values in self.hypers.items():
            self.likelihood.set(key, values[draw])
        blocks, crp = self.likelihood.blocks, (self.concentration[draw], self.discount[draw])
        if not self.part.has_views:
            z = self.z[draw].astype(np.int64)
            if blocks.incomplete.any():  # A full covariance's statistics need whole rows.
                clusters = new_clusters(len(z), 0, 0, 0)._replace(z=z, atoms=self._atoms(draw))
                fill_missing(self.own_rng(draw), blocks, clusters)
            yield 0, blocks, restaurant_of(blocks, z, *crp, 1)
            return
        for slot in np.unique(self.view[draw]):
            own = blocks._replace(layout=blocks.layout[self.view[draw] == slot])
            z = self.z[draw, :, slot].astype(np.int64) * (slot != BACKGROUND)
            prior = (0.0, 0.0, 1) if slot == BACKGROUND else (*crp, FEWEST_TABLES)
            yield slot, own, restaurant_of(own, z, *prior)

    def _batch(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(x.T[self.likelihood.order])

    def seat(self, draw: int, x: np.ndarray, own: np.ndarray | None) -> Seating:
        batch, rows = self._batch(x), np.full(len(x), NEW_ROW) if own is None else own
        total, shares, familiar = np.zeros(len(x)), {}, np.ones(len(x))
        for slot, blocks, restaurant in self._restaurants(draw):
            log_density, shares[slot] = seat_rows(blocks, restaurant, batch, rows)
            total += log_density
            familiar *= 1 - shares[slot][:, -1]
        return Seating(total, shares, 1 - familiar)

    def complete(
        self, rng: np.random.Generator, draw: int, x: np.ndarray, own: np.ndarray | None
    ) -> np.ndarray:
        batch, rows = self._batch(x), np.full(len(x), NEW_ROW) if own is None else own
        for _, blocks, restaurant in self._restaurants(draw):
            complete_rows(rng, blocks, restaurant, batch, rows)
        return batch[np.argsort(self.likelihood.order)].T

    def random_density(self, rng: np.random.Generator, draw: int, x: np.ndarray) -> np.ndarray:
        """Draw a mixture's density at `x`, with its weights and atoms and not their averages.

        Only the clusters that no row has yet are averaged over.
        """
        ((_, blocks, restaurant),) = self._restaurants(draw)
        batch, atoms, used = self._batch(x), self._atoms(draw), np.flatnonzero(restaurant.sizes)
        log_p = np.empty((len(used) + 1, len(x)))
        for out, table in zip(log_p, used, strict=False):
            log_likelihood(blocks, atoms[table], batch, out)
        log_predictive(blocks, restaurant.stats[-1], batch, log_p[-1])
        unseen = restaurant.concentration + len(used) * restaurant.discount
        weights = rng.dirichlet([*(restaurant.sizes[used] - restaurant.discount), unseen])
        return np.exp(logsumexp(log_p, 0, weights[:, None]) + log_carriers(blocks, batch))
