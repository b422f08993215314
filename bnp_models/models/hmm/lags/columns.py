"""The columns that have lags, under one draw, as queries and the model's density see them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnp_models.data.columns import Column
from bnp_models.data.ranges import Ranges
from bnp_models.families.likelihood import Group, Likelihood
from bnp_models.models.hmm.filtering import draw_backward
from bnp_models.models.hmm.lags import cells, kernels
from bnp_models.models.hmm.lags.filtering import forward, unroll
from bnp_models.models.mixture.wide.layer import renumbered

NARROW = 0.4  # In the least standard deviation of a cell's error. Such an interval is a point.
ROUNDS = 4  # Of Gibbs updates of the missing cells and latent values.
OPEN_SCANS = 25  # More in each round for the half-lines, as a run of them moves slowly.
WIDER = 3.0  # Than the typical state: the random walk that stands for all the rarest ones.


class Seen(NamedTuple):
    """Transformed cells, as columns by rows. A point's two ends are equal, and a gap's are NaN."""

    low: np.ndarray
    high: np.ndarray
    log_factors: np.ndarray  # Of each row's points.

    @property
    def is_open(self) -> np.ndarray:
        """Tell which cells are not points."""
        return self.low != self.high


class Filled(NamedTuple):
    """What was drawn of the cells that are not points, and the normal laws of the missing ones."""

    values: np.ndarray  # In the order of ``Seen.is_open``.
    gaps: np.ndarray  # Their places, in reading order.
    mean: np.ndarray
    sd: np.ndarray


class LaggedColumns:
    """Call `take` with a draw before anything else."""

    def __init__(self, group: Group, fitted: np.ndarray) -> None:
        self.positions, self.size = list(group.positions), len(group.columns)
        self.likelihood = Likelihood(renumbered([group]), fitted, predicting=True)
        self.ranges, self.own = Ranges(group.columns, fitted), slice(-1 - self.size, -1)
        self.keys = [*self.likelihood.hyper_index, *self.likelihood.atom_index]

    def take(self, values: Mapping[str, np.ndarray], n_states: int) -> None:
        """Take the hyperparameters, and the atoms of the first states."""
        for key in self.likelihood.hyper_index.keys() & values.keys():
            self.likelihood.set(key, values[key])
        self.prior, self.atoms = self.likelihood.prior, np.empty((n_states, self.likelihood.n_atom))
        for key, index in self.likelihood.atom_index.items():
            self.atoms[:, index] = values[key][:n_states]
        self.laws = kernels.regressions_of(self.prior, self.atoms)
        factors = self.laws.factor[:-1]
        inverses = np.linalg.inv(factors[factors[:, 0, 0] > 0])
        self.finest = NARROW / np.sqrt((inverses**2).sum(1).max(0))

    def add_states(self, rng: np.random.Generator, n_new: int) -> None:
        """Add states from the base measure, and then a wide random walk."""
        likelihood, new = self.likelihood, np.empty((n_new + 1, self.atoms.shape[1]))
        for atom in new[:-1]:
            kernels.draw_atom(rng, self.prior, np.zeros(likelihood.n_stats), atom)
        index, spread = likelihood.atom_index, likelihood.get("real_spread", 1)
        factor = WIDER * np.linalg.cholesky(likelihood.get("real_covariance", 2)) / spread[:, None]
        new[-1, index["cluster_factor"]] = factor[np.tril_indices(self.size)]
        new[-1, index["cluster_location"]] = likelihood.get("real_mean", 1)
        new[-1, index["cluster_lags"]] = np.eye(*index["cluster_lags"].shape)
        self.atoms = np.vstack([self.atoms, new])
        self.laws = kernels.regressions_of(self.prior, self.atoms)

    def seen(self, columns: Sequence[Column], x: np.ndarray) -> Seen:
        """Transform some rows of these columns, which have those rows' windows."""
        if not self.likelihood.recorded:
            points, log_slopes = self.likelihood.batch(self.ranges.unrounded(x))
            return Seen(points[self.own], points[self.own], log_slopes)
        boxes, log_factors = self.likelihood.boxes(columns, x)
        low, high = boxes.low[self.own], boxes.high[self.own]
        narrow = (low < high) & (high - low < self.finest[:, None])
        log_factors += np.log(np.where(narrow, high - low, 1)).sum(0)
        low[narrow] = high[narrow] = (low[narrow] + high[narrow]) / 2
        return Seen(low, high, log_factors)

    def filter(
        self,
        rng: np.random.Generator,
        seen: Seen,
        table: np.ndarray,
        matrix: np.ndarray,
        starts: np.ndarray,
    ) -> np.ndarray:
        """Do `forward`, with no factor left out."""
        return forward(rng, self.laws, *seen[:2], table, matrix, starts) + seen.log_factors

    def laid_out(self, seen: Seen, starts: np.ndarray, filled: Filled | None = None) -> np.ndarray:
        """Return a block's `x`, with the cells that were `filled` or else rough ones."""
        x, is_open = np.empty((len(self.likelihood.raw), len(starts))), seen.is_open
        x[self.own] = seen.low
        if filled:
            x[self.own][is_open] = filled.values
        else:
            low, high = seen.low[is_open], seen.high[is_open]
            middle = np.where(
                np.isinf(low), high, np.where(np.isinf(high), low, low / 2 + high / 2)
            )
            x[self.own][is_open] = middle
        cells.start_cells(x, self.size, starts, self.likelihood.get("real_mean", 1))
        return x

    def fill(
        self,
        rng: np.random.Generator,
        seen: Seen,
        starts: np.ndarray,
        z: np.ndarray,
        chain: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Filled:
        """Draw the cells that are not points, given a path `z`.

        With `chain`, which is the `table` and `matrix` of `filter`, the path is redrawn in place.
        """
        if not seen.is_open.any():
            return Filled(np.empty(0), np.empty(0, int), np.empty(0), np.empty(0))
        x = self.laid_out(seen, starts)
        own, start = x[self.own], cells.with_open_gaps(seen.low, seen.high)
        half_lines = np.where(np.isnan(start), seen.low, seen.high), seen.high
        n_scans = OPEN_SCANS if np.less(*half_lines).any() else 0
        for turn in range(ROUNDS):
            errors = cells.errors_of(self.laws, x, z)
            cells.draw_gaps(rng, errors, own, seen.low if turn else start)
            for _ in range(n_scans):
                cells.draw_latent_values(rng, errors, own, *half_lines)
            cells.draw_latent_values(rng, errors, own, seen.low, seen.high)
            kernels.copy_lags(x, self.size)
            if chain:
                forward(rng, self.laws, own, own, table := chain[0].copy(), chain[1], starts)
                z[:] = draw_backward(rng, table, chain[1], starts)
            kernels.reweigh(rng, self.prior, self.atoms, z, np.arange(len(z)), x, x)
        gaps = cells.gaps_of(cells.errors_of(self.laws, x, z), seen.low)
        cells.solve_gaps(gaps, gaps.white)
        mean, sd = own[gaps.columns, gaps.rows] + gaps.white, np.sqrt(cells.gap_variances(gaps))
        return Filled(own[seen.is_open], gaps.rows * self.size + gaps.columns, mean, sd)

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """Return rows by states, for some rows of what `laid_out` gave."""
        found, x = np.zeros((len(self.atoms), x.shape[1])), np.ascontiguousarray(x)
        for out, atom in zip(found, self.atoms, strict=True):
            kernels.log_likelihood(self.prior, atom, x, out)
        return found.T

    def follow(
        self, rng: np.random.Generator, z: np.ndarray, starts: np.ndarray, lags: np.ndarray
    ) -> np.ndarray:
        """Draw the cells of rows in states `z`, after these `lags`."""
        noise, df = rng.standard_normal((len(z), self.size)), self.laws.df
        if np.isfinite(df):
            noise[~starts] /= np.sqrt(rng.gamma(df / 2, 2 / df, (np.sum(~starts), 1)) + 1e-250)
        x = np.zeros((len(self.likelihood.raw), len(z)))
        x[self.own] = unroll(self.laws, np.where(starts, -1, z), noise, lags).T
        return self.ranges.rounded(self.likelihood.values(x))
