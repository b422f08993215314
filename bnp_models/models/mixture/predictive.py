"""The predictive of a mixture: the urn's weights, times each cluster's conjugate predictive."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnp_models.data.table import Table
from bnp_models.families.likelihood import Likelihood
from bnp_models.models.mixture.cell_laws import Places, add_laws
from bnp_models.models.mixture.seating import (
    NEW_ROW,
    Restaurant,
    complete_rows,
    log_carriers,
    restaurant_of,
    seat_rows,
)
from bnp_models.moves.blocks import Blocks, log_likelihood, log_predictive
from bnp_models.moves.partitions.state import fill_missing, new_clusters
from bnp_models.results.component import Component
from bnp_models.results.queries.laws import NEGLIGIBLE, PART, STRAIGHT, Laws
from bnp_models.results.queries.predictive import Predictive, Seating


class Seated(NamedTuple):
    """One restaurant, with each row's probability of each table."""

    blocks: Blocks
    restaurant: Restaurant
    atoms: np.ndarray  # Of its first tables, if they are given.
    shares: np.ndarray


class PartitionPredictive(Predictive):
    """The row is seated in one or several restaurants, each with its own columns."""

    def __init__(self, part: Component, covariates: Table | None = None) -> None:
        super().__init__(part, covariates)
        cells = self.table.values[:, : self.n_modelled]
        self.likelihood = Likelihood(part.groups, cells, predicting=True)
        self.heavy_tails = bool(self.likelihood.weighted)
        self.hypers = {key: part.flat(key) for key in self.likelihood.hyper_index}
        for key in self.hypers.keys() & part.description.fixed.keys():
            self.likelihood.set(key, self.hypers.pop(key)[0])
        self._places = Places(np.full(len(self.likelihood.raw), -1), self.level_starts)
        self._places.column[self.likelihood.places] = np.arange(self.n_modelled)

    def _blocks(self, draw: int) -> Blocks:
        for key, values in self.hypers.items():
            self.likelihood.set(key, values[draw])
        self.likelihood.renew_cells()
        return self.likelihood.blocks

    def _restaurants(self, draw: int, new: bool) -> Iterator[tuple[int, Blocks, Restaurant]]:
        """Yield each slot of z with its columns, for a `new` row or for one of the data's."""
        raise NotImplementedError

    def _batch(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return rows as kernels take them under the draw in `_blocks`, and their log Jacobians."""
        return self.likelihood.batch(self.ranges.unrounded(x[:, : self.n_modelled]))

    def _for_rows(
        self, restaurant: Restaurant, draw: int, x: np.ndarray, own: np.ndarray | None
    ) -> Restaurant:
        """Add the prior's weights, if they depend on the row."""
        return restaurant

    def _with_priors(
        self, restaurant: Restaurant, draw: int, x: np.ndarray, own: np.ndarray | None
    ) -> Restaurant:
        """A fitted row with an outcome keeps its drawn label, which alone knows of that outcome."""
        if own is not None and self.knows_outcome:
            return restaurant._replace(priors=np.eye(len(restaurant.sizes))[restaurant.z[own]])
        return self._for_rows(restaurant, draw, x, own)

    def _laws(
        self, x: np.ndarray, batch: np.ndarray, own: np.ndarray, seated: Sequence[Seated]
    ) -> Laws:
        """Return the laws of the missing cells, given each row's shares in each restaurant."""
        missing = np.isnan(x[:, : self.n_modelled]).sum(1)
        most = missing @ np.max([(each.shares > NEGLIGIBLE).sum(1) for each in seated], axis=0)
        levels, warps = np.zeros((len(x), self.level_starts[-1])), self.likelihood.warps(STRAIGHT)
        laws, n = Laws(np.empty(most, PART), levels, warps), 0
        for blocks, restaurant, atoms, shares in seated if most else ():
            rest = laws._replace(parts=laws.parts[n:])
            n += add_laws(blocks, restaurant, atoms, batch, own, shares, self._places, rest)
        return laws._replace(parts=laws.parts[:n])

    def seat(self, draw: int, x: np.ndarray, own: np.ndarray | None, laws: bool = False) -> Seating:
        restaurants = list(self._restaurants(draw, own is None))
        batch, log_slopes = self._batch(x)
        rows = np.full(len(x), NEW_ROW) if own is None else own
        total, shares, familiar, seated = log_slopes, {}, np.ones(len(x)), []
        for slot, blocks, restaurant in restaurants:
            given = self._with_priors(restaurant, draw, x, own)
            log_density, shares[slot] = seat_rows(blocks, given, batch, rows)
            total += log_density
            familiar *= 1 - shares[slot][:, -1]
            seated.append(Seated(blocks, given, np.empty((0, 0)), shares[slot]))
        found = Seating(total, shares, 1 - familiar)
        return found._replace(laws=self._laws(x, batch, rows, seated)) if laws else found

    def complete(
        self, rng: np.random.Generator, draw: int, x: np.ndarray, own: np.ndarray | None
    ) -> np.ndarray:
        restaurants, (batch, _) = list(self._restaurants(draw, own is None)), self._batch(x)
        rows = np.full(len(x), NEW_ROW) if own is None else own
        for _, blocks, restaurant in restaurants:
            complete_rows(rng, blocks, self._with_priors(restaurant, draw, x, own), batch, rows)
        drawn = self.ranges.rounded(self.likelihood.values(batch))
        return np.where(np.isnan(x), np.hstack([drawn, x[:, self.n_modelled :]]), x)


class MixturePredictive(PartitionPredictive):
    """One restaurant has every column."""

    has_random_density = True

    @functools.cached_property
    def _atom_draws(self) -> dict[str, np.ndarray]:
        return {key: self.part.flat(key) for key in self.likelihood.atom_index}

    @functools.cached_property
    def _rows_by_value(self) -> np.ndarray:
        """An order in which each row gets the same random numbers, however a result is sorted."""
        return np.lexsort([self.table.rows.astype(str), *self.table.values.T])

    def _atoms(self, draw: int) -> np.ndarray:
        atoms = np.zeros((self.part.description.slots[-1], self.likelihood.n_atom))
        for key, draws in self._atom_draws.items():
            atoms[:, self.likelihood.atom_index[key]] = draws[draw]
        return atoms

    def _restaurants(self, draw: int, new: bool) -> Iterator[tuple[int, Blocks, Restaurant]]:
        blocks, z = self._blocks(draw), self.z[draw].astype(np.int64)
        if self.likelihood.weighted or blocks.incomplete.any():  # The statistics need those drawn.
            state = {"z": z, "atoms": self._atoms(draw), "rows": self._rows_by_value}
            fill_missing(self.own_rng(draw), blocks, new_clusters(0, 0, 0, 0)._replace(**state))
        urn = self.prior.urn(len(z) + new, self.part.description.slots[-1], **self.parameters(draw))
        yield 0, blocks, restaurant_of(blocks, z, urn)

    def _random_weights(
        self, rng: np.random.Generator, draw: int, restaurant: Restaurant, x: np.ndarray
    ) -> np.ndarray:
        """Draw the weights of the clusters and then of the rest, as weights by rows.

        They are Dirichlet: n_k - d for each cluster, and the prior's `rest_weight`.
        """
        sizes = restaurant.sizes[restaurant.sizes > 0]
        rest = self.prior.rest_weight(rng, len(restaurant.z), len(sizes), **self.parameters(draw))
        return rng.dirichlet([*(sizes - restaurant.urn.discount), rest])[:, None]

    def seat_at_random(self, draw: int, x: np.ndarray, laws: bool = False) -> Seating:
        """Use the draw's atoms and random weights. Clusters that no row has are averaged over."""
        ((_, blocks, restaurant),) = self._restaurants(draw, True)
        (batch, log_slopes), used = self._batch(x), np.flatnonzero(restaurant.sizes)
        atoms, log_p = self._atoms(draw)[used], np.empty((len(used) + 1, len(x)))
        for out, atom in zip(log_p, atoms, strict=False):
            log_likelihood(blocks, atom, batch, out)
        log_predictive(blocks, restaurant.stats[-1], batch, log_p[-1])
        with np.errstate(divide="ignore"):  # A weight may round to zero.
            log_p += np.log(self._random_weights(np.random.default_rng(draw), draw, restaurant, x))
        shares = np.exp(log_p - (largest := log_p.max(0)))
        log_density = largest + np.log(total := shares.sum(0))
        shares = np.ascontiguousarray((shares / total).T)
        found = Seating(log_density + log_carriers(blocks, batch) + log_slopes, {}, shares[:, -1])
        if not laws:
            return found
        tables = restaurant._replace(stats=restaurant.stats[[*used, -1]])
        seated = [Seated(blocks, tables, atoms, shares)]
        return found._replace(laws=self._laws(x, batch, np.full(len(x), NEW_ROW), seated))
