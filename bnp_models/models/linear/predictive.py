"""The predictive of the IBP and of the sparse product, in the terms of `options.py`.

Level 0 has one option, the mean row. Each feature is a level, with an option for each value: absent
and present, or each table and a new one. At the last level, option j stands for j new features.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models.data.covariates import expanded
from bnp_models.models.linear.picks import Axes, Options, Seated, seat_rows
from bnp_models.models.linear.result import LinearResult
from bnp_models.moves.features.process import discount, opening, own_rate
from bnp_models.results.queries.laws import PART, STRAIGHT, Laws
from bnp_models.results.queries.predictive import Predictive, Seating

WIDTH = 64  # The picks that go on from each level.


class Layout(NamedTuple):
    """One draw's features as options."""

    slots: np.ndarray
    starts: np.ndarray  # Each level's first option, and then the number of options.
    own: np.ndarray  # The options of the data: rows by levels.
    sizes: np.ndarray  # The rows on each option.

    def per_line(self, per_level: np.ndarray) -> np.ndarray:
        """Repeat each level's entry for all its options."""
        return np.repeat(per_level, np.diff(self.starts), axis=-1)

    def per_level(self, per_line: np.ndarray) -> np.ndarray:
        """Add up the entries of each level's options."""
        return np.add.reduceat(per_line, self.starts[:-1], axis=-1)


class LinearPredictive(Predictive):
    """A new row follows each feature's urn, and may open features of its own.

    It is judged given one draw's loadings, covariates' effects and other rows' factor scores.
    """

    def __init__(self, part: LinearResult) -> None:
        super().__init__(part, part.covariates)
        self.n_blank, self.scale = self.prior.n_blank, np.array(part.details.scale)
        self.centred = part.details.intercept_prior is not None
        origin, sd = part.details.intercept_prior or (0.0, 0.0)
        self.intercept_sd = float(sd)
        self.origin, self.width = np.array(origin), WIDTH
        self.x = self.table.values[:, : self.n_modelled]
        self.gaps = np.nonzero(np.isnan(self.x))
        self.noise_sd, self.effect_sd = part.flat("noise_sd"), part.flat("effect_sd")
        self.units = np.broadcast_to(self.scale, (self.n_draws, len(self.scale)))
        if part.noise_per_column:
            self.units = self.units * self.noise_sd.reshape(self.n_draws, -1)
            self.noise_sd = np.ones(self.n_draws)
        self.loadings = self.covariate_effects = np.empty((self.n_draws, 0, len(self.scale)))
        self.scores = np.empty((self.n_draws, len(self.x), 0))
        if part.n_factors:
            self.loadings, self.scores = part.flat("loadings"), part.flat("factor_scores")
        if self.covariates.columns:
            self.covariate_effects = part.flat("covariate_effects")
        self.usual_covariates = expanded(self.covariates.values, self.covariates.columns).mean(0)
        if len(self.gaps[0]):
            self.effects = part.flat("effects")
            self.intercept = part.flat("intercept") if self.centred else np.zeros(self.n_draws)

    def _layout(self, draw: int) -> Layout:
        slots = np.flatnonzero(self.z[draw].any(0))
        z, n = self.z[draw][:, slots].astype(np.int64), len(self.x)
        rate = own_rate(self.process(draw)._replace(n_rows=max(n, 2), size=math.inf), 0)
        most_new = math.ceil(rate + 8 * rate**0.5 + 8)  # More have a prior probability under 1e-14.
        starts = np.cumsum([0, 1, *(z.max(0) + 2 - self.n_blank), most_new + 1])
        own = np.tile(starts[:-1], (n, 1))
        own[:, 1:-1] += z
        return Layout(slots, starts, own, np.bincount(own.ravel(), minlength=starts[-1]))

    def _log_prior(self, draw: int, layout: Layout, sizes: np.ndarray) -> np.ndarray:
        """Return each option's log probability for each row, given the other rows' `sizes`."""
        process = self.process(draw)._replace(n_rows=int(sizes[0, 0]) + 1)
        blanks = layout.starts[1:-2][: self.n_blank * len(layout.slots)]
        lasts = layout.starts[2:-1] - 1
        taken, weights = sizes > 0, np.where(sizes > 0, sizes - discount(process), 0.0)
        taken[:, blanks], weights[:, blanks] = True, sizes[:, blanks] + process.start
        n_values = layout.per_level(taken.astype(int))[:, 1:-1]
        active = n_values > 1
        weights[:, lasts] += active * opening(process, n_values)  # For an IBP that is zero.
        # The number of new features is binomial, over those that no other row has.
        j = np.arange(layout.starts[-1] - layout.starts[-2] - 1)
        weights[:, 0], rates = 1.0, own_rate(process, active.sum(1, keepdims=True) + j)
        with np.errstate(divide="ignore"):
            rises = np.log(np.maximum(rates, 0) / (j + 1))
            counts = np.cumsum(np.column_stack([np.zeros(len(rises)), rises]), axis=1)
            weights[:, layout.starts[-2] :] = np.exp(counts - counts.max(1, keepdims=True))
            return np.log(weights / layout.per_line(layout.per_level(weights)))

    def _baseline(self, draw: int, x: np.ndarray) -> np.ndarray:
        """Return the point that each row is measured from, given its covariates."""
        if not self.covariates.columns:
            return self.origin
        design = expanded(x[:, self.n_modelled :], self.covariates.columns)
        return self.origin + (design - self.usual_covariates) @ self.covariate_effects[draw]

    def _axes(self, draw: int, seen: np.ndarray) -> Axes:
        loadings = self.loadings[draw] / self.units[draw]
        if not len(loadings):
            return Axes(
                loadings, np.zeros(len(seen), np.intp), np.empty((1, 0, 0)), np.empty((1, 0))
            )
        packed = np.ascontiguousarray(np.packbits(seen, axis=1))
        _, first, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
        products = (loadings[:, None] * loadings).reshape(-1, seen.shape[1])
        overlaps = (seen[first] @ products.T).reshape(len(first), len(loadings), -1)
        strengths, turns = np.linalg.eigh(overlaps)
        return Axes(loadings, pattern, np.ascontiguousarray(turns), np.maximum(strengths, 0))

    def _cells(self, rng: np.random.Generator, draw: int, layout: Layout) -> np.ndarray:
        """Return what the features must explain, with missing cells drawn given their effects."""
        x = self.x - self._baseline(draw, self.table.values)
        if self.scores.size:
            x -= self.scores[draw] @ self.loadings[draw]
        x = np.ascontiguousarray(x / self.units[draw])
        if not len(self.gaps[0]):
            return x
        effects = np.zeros((layout.starts[-1], self.x.shape[1]))
        if not self.n_blank:
            tables = np.flatnonzero(layout.sizes)[1:-1]
            effects[tables] = self.effects[draw, : len(tables)]
        else:
            effects[layout.starts[2:-1] - 1] = self.effects[draw, layout.slots]
        level = (
            self.intercept[draw] - self.centred * (layout.sizes @ effects) / len(x) - self.origin
        )
        i, j = self.gaps
        means = (effects[layout.own[i], j[:, None]].sum(1) + level[j]) / self.units[draw, j]
        x[i, j] = rng.normal(means, self.noise_sd[draw])
        return x

    def _options(self, draw: int, layout: Layout, x: np.ndarray, usual: np.ndarray) -> Options:
        """Return the options' posterior, each measured from its level's mean over the rows.

        `usual` has a new row's prior probability of each.
        """
        (starts, sizes), n_options = (layout.starts, layout.sizes), layout.starts[-1]
        level, share = layout.per_line(np.arange(len(starts) - 1)), sizes / len(x)
        variances = np.ones(n_options)
        variances[starts[-2] :] = (2 - self.n_blank) * np.arange(n_options - starts[-2])
        variances[starts[:-1]] *= 1 - self.n_blank  # A blank value adds nothing.
        sd = self.effect_sd[draw] * np.sqrt(variances)
        sd[0] = self.intercept_sd
        # Row l says what option l is in terms of independent standard normals.
        loadings = np.eye(n_options) - (level[:, None] == level) * share
        loadings[0] = (level == 0) if self.centred else share
        loadings *= sd
        seats = np.zeros((len(x), n_options))
        np.put_along_axis(seats, layout.own, 1.0, axis=1)
        noise = float(self.noise_sd[draw]) ** 2
        precision = np.eye(n_options) + loadings.T @ (seats.T @ seats) @ loadings / noise
        # SciPy's triangular solver has its own threads, which fight NumPy's at this size.
        root = np.linalg.solve(np.linalg.cholesky(precision), loadings.T)
        covariance = root.T @ root
        mean = root.T @ (root @ (seats.T @ x)) / noise

        spread = layout.per_level(usual * ((mean**2).mean(1) + covariance.diagonal()))
        order = np.array([0, *(1 + np.argsort(-spread[1:]))])  # Large effects are settled first.
        remainder = np.append(np.cumsum(spread[order][:0:-1])[::-1], 0.0)
        is_new = (sizes == 0) & ((self.n_blank == 0) | (level == level[-1]))
        bounds = np.column_stack([starts[order], starts[order + 1]])
        return Options(mean, np.ascontiguousarray(covariance), bounds, remainder, is_new, noise)

    def _seat(
        self, draw: int, x: np.ndarray, own: np.ndarray | None, choices: np.ndarray, laws: bool
    ) -> tuple[Layout, Axes, Seated, np.ndarray]:
        rng, layout = self.own_rng(draw), self._layout(draw)
        cells, rows = self._cells(rng, draw, layout), np.arange(0) if own is None else own
        log_prior = usual = self._log_prior(draw, layout, layout.sizes[None])
        if len(rows):
            sizes = np.tile(layout.sizes, (len(rows), 1))
            sizes[np.arange(len(rows))[:, None], layout.own[rows]] -= 1
            log_prior = self._log_prior(draw, layout, sizes)
        x = (x[:, : self.n_modelled] - self._baseline(draw, x)) / self.units[draw]
        axes = self._axes(draw, ~np.isnan(x))
        seated, parts = seat_rows(
            self._options(draw, layout, cells, np.exp(usual[0])),
            axes,
            np.ascontiguousarray(x),
            np.ascontiguousarray(log_prior),
            np.ascontiguousarray(layout.own[rows]),
            cells[rows],
            self.width,
            rng.random(len(layout.starts) - 1),
            choices,
            np.empty(int(laws), PART),
        )
        return layout, axes, seated, parts

    def seat(self, draw: int, x: np.ndarray, own: np.ndarray | None, laws: bool = False) -> Seating:
        layout, _, seated, parts = self._seat(draw, x, own, np.zeros(len(x)), laws)
        by_feature = np.split(seated.shares, layout.starts[1:-1], 1)[1:-1]
        shares = dict(zip(layout.slots, by_feature, strict=True))
        if self.n_blank:  # A binary feature has no new value.
            shares = {slot: np.column_stack([p, np.zeros(len(x))]) for slot, p in shares.items()}
        stretch = ~np.isnan(x[:, : self.n_modelled]) @ np.log(self.units[draw])
        i, j = np.divmod(parts["cell"], self.n_modelled)
        baseline = np.broadcast_to(self._baseline(draw, x), (len(x), self.n_modelled))
        parts["centre"] = baseline[i, j] + self.units[draw, j] * parts["centre"]
        parts["scale"] *= self.units[draw, j]
        found = Laws(parts, np.empty((len(x), 0)), np.tile(STRAIGHT, (self.n_modelled, 1)))
        return Seating(seated.log_density - stretch, shares, seated.novelty, found)

    def complete(
        self, rng: np.random.Generator, draw: int, x: np.ndarray, own: np.ndarray | None
    ) -> np.ndarray:
        _, axes, seated, _ = self._seat(draw, x, own, rng.random(len(x)), False)
        cells, baseline = x[:, : self.n_modelled], self._baseline(draw, x)
        centre, variance = seated.centre, seated.variance[:, None]
        if len(axes.loadings):  # Draw the scores, on each row's own axes.
            residual = np.nan_to_num((cells - baseline) / self.units[draw] - centre)
            turns, total = axes.turns[axes.pattern], axes.strengths[axes.pattern] + variance
            along = np.einsum("ik,ikm->im", residual @ axes.loadings.T, turns)
            scores = rng.normal(along / total, np.sqrt(variance / total))
            centre = centre + np.einsum("ikm,im->ik", turns, scores) @ axes.loadings
        drawn = baseline + self.units[draw] * rng.normal(centre, np.sqrt(variance))
        return np.hstack([np.where(np.isnan(cells), drawn, cells), x[:, self.n_modelled :]])
