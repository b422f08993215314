"""The predictive of a mixture: the urn's weights, times each cluster's conjugate predictive."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from bnp_models.data.censoring import kept_inside
from bnp_models.data.covariates import expanded
from bnp_models.data.table import Table
from bnp_models.families.boxes import spread_choices
from bnp_models.families.latent import is_coarse, recover_cells
from bnp_models.families.likelihood import Likelihood
from bnp_models.models.mixture.cell_laws import Places, add_laws
from bnp_models.models.mixture.interval_rows import (
    add_interval_laws,
    choose_latent_values,
    weigh_rows,
)
from bnp_models.models.mixture.seated import Batch, Seated, seat_batch
from bnp_models.models.mixture.seating import (
    NEW_ROW,
    Restaurant,
    complete_rows,
    log_carriers,
    restaurant_of,
)
from bnp_models.models.mixture.wide.layer import renumbered
from bnp_models.models.mixture.wide.predictive import WideColumns, choose
from bnp_models.moves.blocks import Blocks, log_likelihood, log_predictive
from bnp_models.moves.partitions.state import Clusters
from bnp_models.moves.partitions.urn import Urn
from bnp_models.results.component import Component
from bnp_models.results.queries.laws import NEGLIGIBLE, PART, STRAIGHT, Laws, onto_levels
from bnp_models.results.queries.predictive import Predictive, Seating

# Paths through a row's intervals, in each draw. Averages over the draws need fewer than scores do.
N_PATHS, N_PATHS_FOR_LAWS = 8, 4
NO_URN = Urn(0.0, np.empty(0))
COARSE_ROUNDS = 3  # Of `recover_cells`. Finely rounded cells need one.


class PartitionPredictive(Predictive):
    """The row is seated in one or several restaurants, each with its own columns."""

    def __init__(self, part: Component, covariates: Table | None = None) -> None:
        super().__init__(part, covariates or part.covariates)
        self.known, self.wide = (
            part.covariates.columns,
            WideColumns(part) if part.n_factors else None,
        )
        self._fitted_design = expanded(part.covariates.values, self.known)
        groups, self.in_blocks = part.groups, np.arange(self.n_modelled)
        if n_apart := 2 if self.wide else groups[-1].family.serial:  # Those have laws of their own.
            self.in_blocks = np.array([j for g in groups[:-n_apart] for j in g.positions], int)
            groups = renumbered(groups[:-n_apart])
        self.likelihood = Likelihood(groups, self.table.values[:, self.in_blocks], predicting=True)
        self.heavy_tails = bool(self.likelihood.weighted or n_apart)
        self.hypers = {key: part.flat(key) for key in self.likelihood.hyper_index}
        for key in self.hypers.keys() & part.description.fixed.keys():
            self.likelihood.set(key, self.hypers.pop(key)[0])
        self._places = Places(np.full(len(self.likelihood.raw), -1), self.level_starts)
        self._places.column[self.likelihood.places] = self.in_blocks
        recorded = [(j, part.columns[j]) for j in self.in_blocks if part.columns[j].recording]
        self._recorded = [j for j, _ in recorded]
        self._ends = np.array(
            [(*c.recorded[1:3], c.traits.low, c.traits.high) for _, c in recorded]
        ).T
        self._rounds = COARSE_ROUNDS if is_coarse(self.likelihood.cells) else 1

    @functools.cached_property
    def _atom_draws(self) -> dict[str, np.ndarray]:
        return {key: self.part.flat(key) for key in self.likelihood.atom_index}

    @functools.cached_property
    def _rows_by_value(self) -> np.ndarray:
        """An order in which each row gets the same random numbers, however a result is sorted."""
        return np.lexsort([self.table.rows.astype(str), *self.table.values.T])

    @functools.cached_property
    def _effects(self) -> np.ndarray:
        return self.part.flat("covariate_effects")

    def _design(self, x: np.ndarray) -> np.ndarray:
        """Return some rows' centred covariates. One that is not given is at its mean."""
        given = x[:, self.n_modelled :][:, : len(self.known)]
        design = expanded(given, self.known) - self._fitted_design.mean(0)
        widths = [max(len(column.levels) - 1, 1) for column in self.known]
        return np.where(np.repeat(np.isnan(given), widths, axis=1), 0.0, design)

    def _shifts(self, draw: int, x: np.ndarray) -> np.ndarray:
        """Return what covariates add to the cells in the blocks, laid out as a batch is."""
        found = np.zeros((len(self.likelihood.raw), len(x)))
        if self.known and not self.wide:
            found[self.likelihood.warped] = (self._design(x) @ self._effects[draw]).T
        return found

    def _atoms(self, draw: int) -> np.ndarray:
        atoms = np.zeros((self.part.description.slots[-1], self.likelihood.n_atom))
        for key, draws in self._atom_draws.items():
            atoms[:, self.likelihood.atom_index[key]] = draws[draw]
        return atoms

    def _blocks(self, draw: int) -> Blocks:
        for key, values in self.hypers.items():
            self.likelihood.set(key, values[draw])
        if self.likelihood.has_intervals:
            self.likelihood.restart_cells()
        if self.known and not self.wide:
            centred = self._fitted_design - self._fitted_design.mean(0)
            self.likelihood.set_shifts((centred @ self._effects[draw]).T)
        self.likelihood.renew_cells()
        return self.likelihood.blocks

    def _recover(self, draw: int, blocks: Blocks, z: np.ndarray) -> None:
        """Draw the weights, missing cells and latent values that the statistics need."""
        likelihood = self.likelihood
        if likelihood.weighted or likelihood.has_intervals or blocks.incomplete.any():
            clusters = Clusters(
                z, np.bincount(z), np.empty((0, 0)), self._atoms(draw), self._rows_by_value
            )
            recover_cells(self.own_rng(draw), blocks, clusters, likelihood.cells, self._rounds)

    def _restaurants(self, draw: int, new: bool) -> Iterator[tuple[int, Blocks, Restaurant]]:
        """Yield each slot of z with its columns, for a `new` row or for one of the data's."""
        raise NotImplementedError

    def _batch(self, draw: int, x: np.ndarray, own: np.ndarray | None, laws: bool = False) -> Batch:
        """Lay rows out, under the draw that was last given to `_blocks`."""
        rows, shifts = np.full(len(x), NEW_ROW) if own is None else own, self._shifts(draw, x)
        design, x = self._design(x), x[:, : self.n_modelled]
        if self.wide:
            cells, log_slopes = self.likelihood.batch(x[:, self.in_blocks])
            wide = self.wide.rows(draw, self.asked, x, design)
            return Batch(cells, log_slopes, rows, None, np.empty(0), wide)
        is_exact = not any(self.asked[j].has_intervals for j in self._recorded)
        if not self._recorded or (is_exact and not self._at_an_end(x[:, self._recorded])):
            cells, log_slopes = self.likelihood.batch(self.ranges.unrounded(x)[:, self.in_blocks])
            return Batch(cells - shifts, log_slopes, rows, None, np.empty(0))
        (boxes, log_factors), others = self.likelihood.boxes(self.asked, x), x.copy()
        others[:, self._recorded] = np.nan
        cells, log_slopes = self.likelihood.batch(others)
        choices = spread_choices(
            self.own_rng(draw).spawn(1)[0], N_PATHS_FOR_LAWS if laws else N_PATHS, len(cells)
        )
        boxes = boxes._replace(low=boxes.low - shifts, high=boxes.high - shifts, shift=shifts)
        return Batch(cells, log_slopes + log_factors, rows, boxes, choices)

    def _at_an_end(self, x: np.ndarray) -> bool:
        """Tell whether a cell is at a floor or a ceiling, or not inside its range."""
        floor, ceiling, low, high = self._ends
        return bool(np.any((x == floor) | (x == ceiling) | (x <= low) | (x >= high)))

    def _at_atoms(
        self, blocks: Blocks, z: np.ndarray, atoms: np.ndarray, batch: Batch
    ) -> tuple[Seated, np.ndarray]:
        """Weigh rows at tables that have these atoms, and last at a new one.

        The `shares` are their log likelihoods. Also return the log factor that those leave out.
        """
        no_rows, plain = np.zeros((len(atoms) + 1, self.likelihood.n_stats)), batch.plain(blocks)
        sizes, log_p = np.ones(len(no_rows), np.int64), np.empty((len(no_rows), len(batch.own)))
        restaurant = Restaurant(z.astype(np.int64), sizes, no_rows, NO_URN, np.empty((0, 0)))
        seated = Seated(blocks, restaurant, atoms, log_p.T)
        for out, atom in zip(log_p, atoms, strict=False):
            log_likelihood(plain, atom, batch.cells, out)
        log_predictive(plain, no_rows[-1], batch.cells, log_p[-1])
        if batch.boxes is not None:
            weigh_rows(seated.tables(batch), np.ones(log_p.T.shape), more := np.empty_like(log_p))
            log_p += more
        log_p += batch.wide.log_p if batch.wide else 0.0
        return seated, batch.log_slopes + log_carriers(plain, batch.cells)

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

    def _correction(self, draw: int, batch: Batch, seated: Seated) -> np.ndarray | float:
        """Return what a wide table's intervals add to each row's log density."""
        return batch.wide.correction(self.own_rng(draw), seated.compact()) if batch.wide else 0.0

    def _laws(self, draw: int, x: np.ndarray, batch: Batch, seated: Sequence[Seated]) -> Laws:
        """Return the laws of the unknown cells, given each row's shares in each restaurant."""
        return self._on_levels(self._parts(draw, x, batch, seated))

    def _parts(self, draw: int, x: np.ndarray, batch: Batch, seated: Sequence[Seated]) -> Laws:
        shifts, x = self._shifts(draw, x), x[:, : self.n_modelled]
        unknown, spikes = self.unknown(x), [len(column.recorded.spikes) for column in self.asked]
        each = unknown * (np.where(np.isnan(x), 1, N_PATHS_FOR_LAWS) + spikes)
        each, warps = each[:, self.in_blocks].sum(1), np.tile(STRAIGHT, (self.n_modelled, 1))
        most = each @ np.max([(one.shares > NEGLIGIBLE).sum(1) for one in seated], axis=0)
        levels = np.zeros((len(x), self.level_starts[-1]))
        warps[self.in_blocks] = self.likelihood.warps(STRAIGHT)
        laws, n = Laws(np.empty(most, PART), levels, warps), 0
        for one in seated if most else ():
            given = batch.plain(one.blocks), one.restaurant, one.atoms, batch.cells, batch.own
            n += add_laws(*given, one.shares, self._places, laws._replace(parts=laws.parts[n:]))
            if batch.boxes is not None:
                rest = laws._replace(parts=laws.parts[n:])
                n += add_interval_laws(one.tables(batch), one.shares, self._places, rest)
        laws = laws._replace(parts=laws.parts[:n])
        if self.wide and batch.wide:
            warps[self.wide.positions], rng = batch.wide.drawn.warps, self.own_rng(draw)
            more = self.wide.parts(rng, batch.wide, self.asked, x, seated[0].compact())
            laws = laws._replace(parts=np.concatenate([laws.parts, more], dtype=PART))
        elif self.known:
            i, j = np.divmod(laws.parts["cell"], self.n_modelled)
            laws.parts["centre"] += shifts[self.likelihood.places[j], i] * (laws.parts["dof"] > 0)
        return laws

    def _on_levels(self, laws: Laws) -> Laws:
        """Turn the parts of each scale's latent values into its levels' probabilities."""
        if not len(self._cuts):
            return laws
        return laws._replace(parts=laws.parts[: onto_levels(laws, self._cuts, self.level_starts)])

    @functools.cached_property
    def _cuts(self) -> np.ndarray:
        """The cut above each level of every column, or NaN if its levels have no latent value."""
        each = [
            (*c.recorded.cuts, np.inf) if c.recorded.values else [np.nan] * len(c.levels)
            for c in self.part.columns
        ]
        cuts = np.concatenate(each)
        return cuts if np.isinf(cuts).any() else cuts[:0]

    def seat(self, draw: int, x: np.ndarray, own: np.ndarray | None, laws: bool = False) -> Seating:
        restaurants, batch = (
            list(self._restaurants(draw, own is None)),
            self._batch(draw, x, own, laws),
        )
        total, shares, familiar, seated = batch.log_slopes, {}, np.ones(len(x)), []
        for slot, blocks, restaurant in restaurants:
            log_density, one = seat_batch(
                blocks, self._with_priors(restaurant, draw, x, own), batch
            )
            total, shares[slot] = (
                total + log_density + self._correction(draw, batch, one),
                one.shares,
            )
            familiar *= 1 - one.shares[:, -1]
            seated.append(one)
        found = Seating(total, shares, 1 - familiar)
        return found._replace(laws=self._laws(draw, x, batch, seated)) if laws else found

    def shares(self, draw: int, x: np.ndarray, own: np.ndarray) -> np.ndarray:
        _, blocks, restaurant = next(self._restaurants(draw, False))
        restaurant = self._with_priors(restaurant, draw, x, own)
        return seat_batch(blocks, restaurant, self._batch(draw, x, own))[1].shares

    def complete(
        self, rng: np.random.Generator, draw: int, x: np.ndarray, own: np.ndarray | None
    ) -> np.ndarray:
        restaurants, batch = list(self._restaurants(draw, own is None)), self._batch(draw, x, own)
        if np.isnan(x[:, self._recorded]).all():  # There are no intervals to weigh.
            batch = batch._replace(boxes=None)
        for _, blocks, restaurant in restaurants:
            one = seat_batch(blocks, self._with_priors(restaurant, draw, x, own), batch)[1]
            seats = choose(rng, one.shares)
            if batch.boxes is not None:
                choose_latent_values(rng, one.tables(batch), seats, batch.cells, False)
            complete_rows(rng, blocks, one.restaurant, batch.cells, batch.own, seats)
        drawn = np.empty((len(x), self.n_modelled))
        drawn[:, self.in_blocks] = self.likelihood.values(batch.cells + self._shifts(draw, x))
        if self.wide and batch.wide:
            clusters = np.cumsum(np.append(0, one.restaurant.sizes > 0))[seats]
            drawn[:, self.wide.positions] = self.wide.complete(rng, batch.wide, clusters)
        drawn = self.ranges.rounded(drawn)
        for j in (j for j, column in enumerate(self.asked) if column.windows):
            drawn[:, j] = kept_inside(self.asked[j], x[:, j], drawn[:, j])
        return np.where(self.unknown(x), np.hstack([drawn, x[:, self.n_modelled :]]), x)


class MixturePredictive(PartitionPredictive):
    """One restaurant has every column."""

    has_random_density = True

    def _restaurants(self, draw: int, new: bool) -> Iterator[tuple[int, Blocks, Restaurant]]:
        blocks, z = self._blocks(draw), self.z[draw].astype(np.int64)
        self._recover(draw, blocks, z)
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

    def _sizes(self, draw: int) -> np.ndarray:
        """Return those of the slots, and of an empty one."""
        return np.append(np.bincount(self.z[draw]), 0)

    def seat_at_random(self, draw: int, x: np.ndarray, laws: bool = False) -> Seating:
        """Use the draw's atoms and random weights. Clusters that no row has are averaged over."""
        blocks, sizes = self._blocks(draw), self._sizes(draw)
        urn = self.prior.urn(
            len(self.z[draw]) + 1, self.part.description.slots[-1], **self.parameters(draw)
        )
        batch, z = self._batch(draw, x, None, laws), self.z[draw]
        seated, log_density = self._at_atoms(blocks, z, self._atoms(draw)[sizes.nonzero()], batch)
        restaurant = seated.restaurant._replace(sizes=sizes, urn=urn)
        weights = self._random_weights(np.random.default_rng(draw), draw, restaurant, x)
        with np.errstate(divide="ignore"):  # A weight may round to zero.
            log_p = seated.shares.T + np.log(weights)
        shares = np.exp(log_p - (largest := log_p.max(0)))
        log_density += largest + np.log(total := shares.sum(0))
        shares = np.ascontiguousarray((shares / total).T)
        seated = seated._replace(restaurant=restaurant, shares=shares)
        log_density += self._correction(draw, batch, seated)
        found = Seating(log_density, {}, shares[:, -1])
        return found._replace(laws=self._laws(draw, x, batch, [seated])) if laws else found
