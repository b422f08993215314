"""The law of some rows of a wide table, under one draw.

Exact cells are handled exactly. An interval is first replaced by a normal *site*, by expectation
propagation (Minka, 2001). Some paths through the scores and the weight then correct the row's
probability by importance sampling. Shares and missing cells' laws are left as the sites give them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bnp_models._jit import compiled
from bnp_models.data.columns import Column
from bnp_models.data.intervals import seen_through
from bnp_models.families.warps import warp_ends
from bnp_models.models.mixture.wide import scores
from bnp_models.models.mixture.wide.scores import Bells, Evidence
from bnp_models.models.mixture.wide.weights import log_student, weight_at
from bnp_models.moves.normal import draw_between, log_between

NARROW = 0.2  # Of the noise. Such an interval has its width times the density at its middle.
ROUNDS, N_PATHS = 4, 16
LOG_ROOT = math.log(2 * math.pi) / 2


class Drawn(NamedTuple):
    """One draw of the parameters."""

    known: np.ndarray  # The intercept, and then the covariates' effects.
    loadings: np.ndarray
    noise_sd: np.ndarray
    df: float
    warps: np.ndarray
    bells: Bells  # Of the clusters.


class Ends(NamedTuple):
    """Some rows' intervals before the transform, in the columns where any row has one."""

    columns: np.ndarray
    low: np.ndarray  # Columns by rows.
    high: np.ndarray
    log_factors: np.ndarray


def ends_of(columns: Sequence[Column], x: np.ndarray) -> Ends:
    """Read some rows."""
    used = np.flatnonzero(~np.isnan(x).all(0))
    low, high, log_factors = *np.empty((2, len(used), len(x))), np.zeros(len(x))
    for at, j in enumerate(used.tolist()):
        low[at], high[at], _, log_factor = seen_through(columns[j], x[:, j])
        log_factors += log_factor
    return Ends(used, low, high, log_factors)


@compiled
def _truncated(low: np.ndarray, high: np.ndarray, moments: bool) -> np.ndarray:
    """Return a standard normal's log probability between ends, and its mean and variance there."""
    found = np.zeros((3, len(low)))
    for i in range(len(low)):
        found[0, i], square = log_between(low[i], high[i]), 1.0
        if moments:
            for end, sign in ((low[i], 1.0), (high[i], -1.0)):
                if abs(end) < math.inf:
                    height = sign * math.exp(-end * end / 2 - LOG_ROOT - found[0, i])
                    found[1, i], square = found[1, i] + height, square + end * height
            found[1, i] = min(max(found[1, i], low[i]), high[i])
            found[2, i] = min(max(square - found[1, i] ** 2, 0.0), 1 - 1e-6)
    return found


@compiled
def _draw_inside(rng: np.random.Generator, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    found = low.copy()
    for i in range(len(low)):
        if low[i] < high[i]:
            found[i] = draw_between(rng, low[i], high[i])
    return found


class WideRows:
    """`log_p` is clusters by rows. It is exact once `correction` has been added to its mixture.

    Inside, cells are in units of their noise, and are less their intercept and covariates.
    """

    def __init__(self, drawn: Drawn, ends: Ends, design: np.ndarray) -> None:
        """`design` is rows by a one and the centred covariates."""
        self.drawn, self.design, self.used = drawn, design, ends.columns
        noise, low, high = drawn.noise_sd[self.used], ends.low.copy(), ends.high.copy()
        log_slopes = warp_ends(drawn.warps[self.used], np.arange(len(low)), low, high)
        known = design @ drawn.known[:, self.used]
        self.low, self.high = (low.T - known) / noise, (high.T - known) / noise
        self.loadings, width = drawn.loadings[:, self.used] / noise, self.high - self.low
        self.is_box, is_point = width > NARROW, width <= NARROW
        # Each site's precision, its value, and how many cells it counts as for the row's weight.
        self.precisions, self.counts = is_point * 1.0, is_point * 1.0
        self.values = np.where(is_point, self.low + np.where(is_point, width, 0) / 2, 0.0)
        units = np.where(is_point, np.where(width > 0, width, 1 / noise), 1.0)
        constant = ends.log_factors + log_slopes + np.log(units).sum(1) - LOG_ROOT * is_point.sum(1)
        self.boxed = np.flatnonzero(self.is_box.any(1))
        if len(self.boxed):
            self._fit_sites()
        self.evidence = self._evidence()
        self.distance, half_log_det = scores.measure(self.evidence, drawn.bells)
        kernel = log_student(self.distance, self.evidence.n_cells, drawn.df)
        self.log_p = kernel - half_log_det + constant

    def _evidence(self) -> Evidence:
        alike = pattern = np.arange(len(self.precisions))
        if not len(self.boxed):
            cells = np.packbits(np.pad(self.precisions > 0, [(0, 0), (0, 1)]), axis=1)
            keys = np.ascontiguousarray(cells).view(f"V{cells.shape[1]}")[:, 0]
            alike, pattern = np.unique(keys, return_index=True, return_inverse=True)[1:]
        weighted = self.precisions * self.values
        information = scores.information_of(self.precisions[alike], self.loadings)
        pull, squares = weighted @ self.loadings.T, (weighted * self.values).sum(1)
        return Evidence(information, pattern, pull, squares, self.counts.sum(1))

    def _fit_sites(self) -> None:
        """Match each interval's moments, with one normal law standing for all the clusters."""
        bells, df, (i, j) = self.drawn.bells, self.drawn.df, np.nonzero(self.is_box)
        middle, weights = bells.location.mean(0), np.ones(len(self.design))
        apart = (bells.location - middle).T @ (bells.location - middle) / len(bells.location)
        covariance = np.linalg.inv(bells.precision.mean(0)) + apart
        whole = Bells.of(middle[None], np.linalg.cholesky(covariance)[None])
        products = (self.loadings[:, None] * self.loadings).reshape(len(middle) ** 2, -1)
        for turn in range(ROUNDS):
            evidence = self._evidence()
            spread = np.linalg.inv(evidence.information + whole.precision)
            means = np.einsum("nij,nj->ni", spread, evidence.pull + whole.pull) @ self.loadings
            if turn and df < math.inf:
                weights = (df + evidence.n_cells) / (df + scores.measure(evidence, whole)[0, 0])
            variance, own = (spread.reshape(len(means), -1) @ products)[i, j], self.precisions[i, j]
            rest = np.maximum(1 - own * variance, 1e-6)  # Take the cell's own site out.
            mean, variance = (
                (means[i, j] - own * variance * self.values[i, j]) / rest,
                variance / rest,
            )
            sd = np.sqrt((1 + variance) / weights[i])
            _, shift, left = _truncated(
                (self.low[i, j] - mean) / sd, (self.high[i, j] - mean) / sd, True
            )
            new, value = (1 - left) / (1 + variance * left), mean + sd * shift / (1 - left)
            if turn:  # All sites change at once, and so must not go the whole way.
                value = (2 * new * value + own * self.values[i, j]) / (2 * new + own)
                new = (2 * new + own) / 3
            self.precisions[i, j], self.values[i, j] = new, value
            self.counts[i, j] = new + shift**2 * left / (1 - left) / (1 + variance)

    def _path(
        self, rows: np.ndarray, clusters: np.ndarray, uniform: np.ndarray, normal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return some rows' scores and weights under the sites, and their log importance."""
        given = self.distance[clusters, rows], self.evidence.n_cells[rows], self.drawn.df
        weights = weight_at(uniform, *given)
        noise = normal / np.sqrt(weights)[:, None]
        u = scores.scores_at(self.evidence, self.drawn.bells, rows, clusters, noise)
        at, j = np.nonzero(self.is_box[rows])
        if not len(at):
            return u, weights, np.zeros(len(rows))
        cells, means, root = (rows[at], j), (u @ self.loadings)[at, j], np.sqrt(weights)[at]
        ends = (self.low[cells] - means) * root, (self.high[cells] - means) * root
        site = self.precisions[cells] * ((self.values[cells] - means) * root) ** 2 / 2
        terms = _truncated(*ends, False)[0] + site - self.counts[cells] * np.log(root)
        return u, weights, np.bincount(at, terms, len(rows))

    def correction(self, rng: np.random.Generator, shares: np.ndarray) -> np.ndarray:
        """Return what to add to each row's log density, given its shares of the clusters.

        All rows get the same random numbers, so that an answer does not depend on the other rows.
        """
        found, rows = np.zeros(len(shares)), self.boxed
        if len(rows):
            below, normal = (
                shares[rows].cumsum(1),
                rng.standard_normal((N_PATHS, len(self.loadings))),
            )
            normal[1::2] = -normal[::2]
            strata = rng.random((2, N_PATHS)).argsort(1) + rng.uniform(0.001, 0.999, (2, N_PATHS))
            paths = [
                self._path(rows, (below < pick * below[:, -1:]).sum(1), uniform, noise)[2]
                for pick, uniform, noise in zip(*strata / N_PATHS, normal, strict=True)
            ]
            found[rows] = logsumexp(paths, axis=0) - math.log(N_PATHS)
        return found

    def draw_scores(
        self, rng: np.random.Generator, clusters: np.ndarray, n_paths: int = N_PATHS
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw each row's scores and weight in a cluster, by resampling its paths."""
        rows, size = np.arange(len(clusters)), len(self.loadings)
        u, weights, best = (
            np.empty((len(rows), size)),
            np.empty(len(rows)),
            np.full(len(rows), -np.inf),
        )
        for _ in range(n_paths):
            path = self._path(
                rows, clusters[rows], rng.random(len(rows)), rng.normal(size=(len(rows), size))
            )
            key = path[2] + rng.gumbel(size=len(rows))
            wins = ~(key <= best[rows])
            u[rows[wins]], weights[rows[wins]], best[rows[wins]] = (
                path[0][wins],
                path[1][wins],
                key[wins],
            )
            if not len(rows := self.boxed):
                break
        return u, weights

    def draw_cells(self, rng: np.random.Generator, clusters: np.ndarray) -> np.ndarray:
        """Draw every transformed cell of each row in a cluster, within any interval."""
        (u, weights), drawn = self.draw_scores(rng, clusters), self.drawn
        root, (i, j) = np.sqrt(weights), np.nonzero(~np.isnan(self.low))
        white, means = rng.standard_normal((len(u), len(drawn.noise_sd))), (u @ self.loadings)[i, j]
        ends = (self.low[i, j] - means) * root[i], (self.high[i, j] - means) * root[i]
        white[i, self.used[j]] = _draw_inside(rng, *ends)
        return (
            self.design @ drawn.known + u @ drawn.loadings + white * drawn.noise_sd / root[:, None]
        )

    def missing_laws(
        self, rows: np.ndarray, clusters: np.ndarray, missing: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return the t of each `missing` cell, for pairs of a row and a cluster.

        That is its pair, its column, and its centre, scale and degrees of freedom.
        """
        drawn, evidence, (pair, j) = self.drawn, self.evidence, np.nonzero(missing[rows])
        no_noise, loadings = np.zeros((len(rows), len(self.loadings))), drawn.loadings.T[j]
        u = scores.scores_at(evidence, drawn.bells, rows, clusters, no_noise)
        i, k = rows[pair], clusters[pair]
        centre = (self.design[i] * drawn.known.T[j]).sum(1) + (u[pair] * loadings).sum(1)
        variance = (
            drawn.noise_sd[j] ** 2 + scores.solve(evidence, drawn.bells, i, k, loadings)[0][0]
        )
        dof = drawn.df + evidence.n_cells[i]
        stretch = 1 + (self.distance[k, i] - evidence.n_cells[i]) / dof
        return pair, j, centre, np.sqrt(variance * stretch), dof
