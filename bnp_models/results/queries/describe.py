"""Summarise the missing cells of a table, in one pass over the draws."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bnp_models.data.arguments import PROBABILITY, Seed, check_number
from bnp_models.data.censoring import kept_inside
from bnp_models.data.intervals import as_recorded
from bnp_models.data.table import Table, quoted
from bnp_models.errors import DataWarning, warn
from bnp_models.results.progress import Bar
from bnp_models.results.queries import averaging
from bnp_models.results.queries.averaging import TOLERANCE, batches, by_gaps, rounds_of
from bnp_models.results.queries.laws import PART, Bounds, Laws, moments
from bnp_models.results.queries.predictive import Predictive, Seating
from bnp_models.results.queries.quantiles import JUMP, by_cell, of_continuous, of_counts
from bnp_models.results.queries.rounds import FIRST_ROUND, Average, Rounds

BAND_DRAWS = 400
FARTHEST = 1e-9  # A quantile that is further out, but not at 0 or 1, is taken from here.
USUAL_PARTS = 600  # Of a cell, over all its draws. Rows that have more are done in smaller batches.
JUDGED_DRAWS, USUAL_SDS = 25, 6  # See `_judge`.
NUMBERS_IN_A_PART = PART.itemsize // 8


class Also(NamedTuple):
    """Further probabilities of each row, to average in the same pass."""

    width: int
    of: Callable[[int, Seating], np.ndarray]  # (a draw, its seating) -> rows by `width`


class Cells(NamedTuple):
    """The law of every cell of a table. An observed cell is certain."""

    best: np.ndarray  # A number's mean, a whole one's median if asked for, or the likeliest label.
    moments: dict[str, np.ndarray]  # "mean", "sd", "mcse", "lower" and "upper" of numbers.
    probabilities: dict[int, np.ndarray]  # For each column with levels, rows by levels.
    quantiles: np.ndarray  # Rows by columns by those that were asked for.
    band: np.ndarray  # The ends of the credible interval of a mean, where asked for.
    also: np.ndarray
    probability_mcse: np.ndarray  # The largest among each row's probabilities.


class _TooLargeError(Exception):
    """A batch has more parts than memory should hold."""


def describe_cells(
    model: Predictive,
    table: Table,
    new: bool,
    ci_prob: float | None,
    seed: Seed = 0,
    tolerance: float = TOLERANCE,
    quantiles: Sequence[float] = (),
    banded: Sequence[int] = (),
    also: Also | None = None,
    medians: bool = False,
) -> Cells:
    """Describe `table`, which is `new` or the data. With no `ci_prob` there are no intervals."""
    query = _Query(model, table, new, ci_prob, seed, quantiles, also, medians)
    n_missing, order = query.unknown.sum(1), by_gaps(table.values)
    costs = n_missing * USUAL_PARTS * NUMBERS_IN_A_PART + query.width * Average.NUMBERS
    costs *= (n_missing > 0) | (also is not None)
    work = int(np.count_nonzero(costs)) * FIRST_ROUND
    work += len(costs) * min(model.n_draws, BAND_DRAWS) * bool(banded)
    with rounds_of(model, tolerance, "Predicting", work) as rounds:
        for rows in batches(costs[order]):
            query.describe(rounds, order[rows], np.arange(model.n_modelled))
        for rows in batches(np.full(len(order), 4 * BAND_DRAWS * len(banded))):
            query.add_bands(rounds.bar, order[rows], list(banded))
    if query.wild:
        warn(
            f"Some predictions of {quoted(sorted(query.wild))} have tails so heavy that they may "
            "have no mean. The mean and sd given leave out the far tails. "
            "Intervals and quantiles do not, so prefer those.",
            DataWarning,
        )
    return query.cells()


class _Query:
    """A table's answers, which are filled in a batch of rows at a time."""

    def __init__(
        self,
        model: Predictive,
        table: Table,
        new: bool,
        ci_prob: float | None,
        seed: Seed,
        quantiles: Sequence[float],
        also: Also | None,
        medians: bool,
    ) -> None:
        self.model, self.x, self.new, self.also = model, table.values, new, also
        self.columns, self.n = table.columns, model.n_modelled
        self.unknown = model.unknown(self.x)
        self.medians = medians & np.array(
            [c.traits.discrete and not c.labelled for c in self.columns]
        )
        self.seed, self.wild = int(np.random.default_rng(seed).integers(2**63)), set[str]()
        tail = (
            np.nan if ci_prob is None else (1 - check_number("ci_prob", ci_prob, PROBABILITY)) / 2
        )
        self.levels = np.array([0.5 if self.medians.any() else np.nan, tail, 1 - tail, *quantiles])
        self.solvable = self.levels.clip(FARTHEST, 1 - FARTHEST)
        self.bounds, starts = _bounds(model), model.level_starts
        self.of_level = np.repeat(np.arange(self.n), np.diff(starts))
        self.level_cells = np.concatenate([c.support for c in self.columns[: self.n]])
        # A draw's quantities: each column's mean, variance and far tails, and then probabilities.
        self.width = 3 * self.n + starts[-1] + (also.width if also else 0)
        self.mean, self.sd, self.mcse = self.x.copy(), np.zeros_like(self.x), np.zeros_like(self.x)
        self.quantiles = np.repeat(self.x[..., None], len(self.levels), axis=2)
        self.band = np.where([self.unknown] * 2, np.nan, self.x)
        self.probabilities = np.zeros((len(self.x), self.width - 3 * self.n))
        self.probabilities[:, : starts[-1]] = self.x[:, self.of_level] == self.level_cells
        self.probability_mcse = np.zeros(len(self.x))
        self.lagged = [j for j, c in enumerate(self.columns) if c.lags and not c.recorded.values]
        self.middle, self.reach = np.full((2, len(self.x), len(self.lagged)), np.nan)
        for rows in batches(self.unknown[:, self.lagged].any(1) * 4 * JUDGED_DRAWS * self.width):
            self._judge(rows)

    def _judge(self, rows: np.ndarray) -> None:
        """Find where most draws put some rows' lagged cells, and how far off a draw may count.

        A column with lags has ends that leave room for any trend. The rare draw in which an
        autoregression explodes would reach them, and outweigh all the others in a mean.
        """
        x, own, found = self.x[rows], None if self.new else rows, []
        for draw in self.model.order()[:JUDGED_DRAWS].tolist():
            laws = self.model.seat(draw, x, own, True).laws
            found.append(self._moments(laws, x)[:2, :, self.lagged])
        means, variances = np.ma.masked_invalid(np.swapaxes(found, 0, 1))  # One may overflow.
        self.middle[rows] = middle = np.ma.median(means, 0).filled(np.nan)
        sd = np.sqrt(np.ma.median(variances + (means - middle) ** 2, 0).filled(np.nan))
        fitted = self.model.table.values[:, self.lagged]
        self.reach[rows] = np.maximum(USUAL_SDS * sd, np.nanmax(fitted, 0) - np.nanmin(fitted, 0))

    def _pulled_in(self, found: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Keep the `_moments` of some rows' lagged cells within their reach, in place."""
        middle, reach = self.middle[rows], self.reach[rows]
        found[0][:, self.lagged] = found[0][:, self.lagged].clip(middle - reach, middle + reach)
        found[1][:, self.lagged] = np.minimum(found[1][:, self.lagged], reach**2)
        return found

    def _moments(self, laws: Laws, x: np.ndarray) -> np.ndarray:
        """Return one draw's `moments` of the missing cells, as 3 by rows by columns."""
        found = moments(laws.parts, laws.warps, self.bounds, len(x) * self.n).reshape(3, len(x), -1)
        if len(has := np.unique(self.of_level)):
            starts = self.model.level_starts[has]
            mean = np.add.reduceat(laws.levels * self.level_cells, starts, 1)
            found[0][:, has] = np.where(np.isnan(x[:, has]), mean, np.nan)
            squares = laws.levels * (self.level_cells - found[0][:, self.of_level]) ** 2
            found[1][:, has] = np.add.reduceat(squares, starts, 1)
        return found

    def describe(self, rounds: Rounds, rows: np.ndarray, columns: np.ndarray) -> None:
        """Answer some rows, with the quantiles of some `columns`."""
        try:
            self._describe(rounds, rows, columns)
            return
        except _TooLargeError:
            rounds.bar.total += len(rows) * FIRST_ROUND
        for half in np.array_split(rows if len(rows) > 1 else columns, 2):
            self.describe(rounds, *((half, columns) if len(rows) > 1 else (rows, half)))

    def _describe(self, rounds: Rounds, rows: np.ndarray, columns: np.ndarray) -> None:
        n, x, average = self.n, self.x[rows], Average(rounds, len(rows), self.width)
        wanted = np.isin(np.arange(n), columns) & (self.medians[:n] | ~np.isnan(self.levels[1]))
        # A smaller share moves no quantile.
        least = np.nanmin([*self.solvable, *(1 - self.solvable), 0.5]) / 1e4
        gathered, warps = list[np.ndarray](), list[np.ndarray]()
        room = averaging.MOST_NUMBERS // NUMBERS_IN_A_PART

        def errors() -> np.ndarray:
            means, between = average.moments()
            units = np.ones(means.shape)
            units[:, :n], units[:, n : 3 * n] = self._sd(means, between), np.inf
            units[:, self.of_level] = np.inf  # Their probabilities decide.
            return average.errors(units)

        for turn in rounds.turns(len(rows), errors):
            some = x[turn.rows]
            seating = self.model.seat(turn.draw, some, None if self.new else rows[turn.rows], True)
            laws = seating.laws
            # A new row's cells are data too. The posterior has seen the others already.
            log_weights = turn.log_trust + (seating.log_density if self.new else 0)
            levels = np.where(self.unknown[rows[turn.rows]][:, self.of_level], laws.levels, np.nan)
            more = [self.also.of(turn.draw, seating)] if self.also else []
            found = self._pulled_in(self._moments(laws, some), rows[turn.rows])
            average.add(turn, log_weights, np.hstack([*found, levels, *more]))
            if wanted.any():
                kept = wanted[laws.parts["cell"] % n] & (laws.parts["share"] > least)
                parts = laws.parts.compress(kept)
                i, j = np.divmod(parts["cell"], n)
                parts["cell"], parts["draw"] = turn.rows[i] * n + j, len(warps)
                parts["share"] = np.log(parts["share"]) + log_weights[i]
                gathered.append(parts)
                warps.append(laws.warps)
                if (room := room - len(parts)) < 0 and len(rows) * len(columns) > 1:
                    raise _TooLargeError
        self._keep_means(rows, average)
        if gathered:
            parts = np.concatenate(gathered, dtype=PART)
            gathered.clear()
            parts["share"] = np.exp(parts["share"] - average.sums.largest[parts["cell"] // n])
            self._keep_quantiles(rows, parts, np.array(warps))

    def _sd(self, means: np.ndarray, between: np.ndarray) -> np.ndarray:
        """A cell's variance is the mean of the draws' own, plus the variance of their means."""
        return np.sqrt(means[:, self.n : 2 * self.n] + between[:, : self.n])

    def _keep_means(self, rows: np.ndarray, average: Average) -> None:
        n, (means, between), mcse = self.n, average.moments(), average.mcse()
        missing, sd = self.unknown[rows, :n], self._sd(means, between)
        for out, found in ((self.mean, means[:, :n]), (self.sd, sd), (self.mcse, mcse[:, :n])):
            out[rows, :n] = np.where(missing, found, out[rows, :n])
        found = means[:, 3 * n :]
        self.probabilities[rows] = np.where(np.isnan(found), self.probabilities[rows], found)
        largest = np.fmax.reduce(mcse[:, 3 * n :], 1, initial=0)
        self.probability_mcse[rows] = np.where(np.isnan(mcse).all(1), np.nan, largest)
        beyond, is_open = means[:, 2 * n : 3 * n], np.isinf(self.bounds.ends)
        heavy = (beyond < -sd) & is_open[:, 0] | (beyond > sd) & is_open[:, 1]
        self.wild |= {self.columns[j].name for j in np.flatnonzero(heavy.any(0))}

    def _keep_quantiles(self, rows: np.ndarray, parts: np.ndarray, warps: np.ndarray) -> None:
        asked, is_count = np.flatnonzero(~np.isnan(self.levels)), self.bounds.is_count
        for counts in np.unique(is_count):
            own, cells, starts = by_cell(parts.compress(is_count[parts["cell"] % self.n] == counts))
            i, j = rows[cells // self.n], cells % self.n
            if not len(cells):
                continue
            if counts:
                found = of_counts(own, starts, self.solvable[asked], self.seed)
            else:
                guess = self.mean[i, j], self.sd[i, j]
                found = of_continuous(own, starts, warps, self.solvable[asked], *guess)
            found[:, self.levels[asked] == 0], found[:, self.levels[asked] == 1] = -np.inf, np.inf
            ends = self.bounds.ends[j].T[..., None]
            self.quantiles[i[:, None], j[:, None], asked] = found.clip(*ends)

    def add_bands(self, bar: Bar, rows: np.ndarray, columns: list[int]) -> None:
        """Find credible intervals for the means of some columns, from draws of all parameters."""
        x, draws = self.x[rows], self.model.order()[:BAND_DRAWS].tolist()
        log_weights = np.empty((len(draws), len(rows), 1))
        means = np.empty((len(draws), len(rows), len(columns)))
        for d, draw in enumerate(draws):
            seating = self.model.seat_at_random(draw, x, True)
            log_weights[d, :, 0] = seating.log_density
            means[d] = self._pulled_in(self._moments(seating.laws, x), rows)[0][:, columns]
            bar.update(len(rows))
        weights = np.broadcast_to(averaging.given_weights(log_weights), means.shape)
        ends = averaging.weighted_quantiles(means, weights, self.levels[1:3])
        ends += self.mean[rows][:, columns] - (means * weights).sum(0)
        at = np.ix_(range(2), rows, columns)
        self.band[at] = np.where(self.unknown[rows][:, columns], ends, self.band[at])

    def _as_recorded(self, j: int) -> None:
        """Put a column's quantiles on its spikes, a count's on its grid, and all within limits."""
        column, rows = self.columns[j], self.unknown[:, j]
        x, found = self.x[rows, j], self.quantiles[rows, j]
        for spike in column.recorded.spikes:
            found[abs(found - spike) < 10 * JUMP * self.sd[rows, j, None]] = spike
        if column.traits.whole and not column.recorded.values:
            found = as_recorded(column, found, x[:0])
        self.quantiles[rows, j] = kept_inside(column, x, found)
        self.mean[rows, j] = kept_inside(column, x, self.mean[rows, j])

    def cells(self) -> Cells:
        """Return the answers."""
        for j in (j for j in range(self.n) if self.columns[j].recording):
            self._as_recorded(j)
        best, starts, probabilities = self.mean.copy(), self.model.level_starts, {}
        for j in np.unique(self.of_level).tolist():
            column, p = self.columns[j], self.probabilities[:, starts[j] : starts[j + 1]]
            below = (p.cumsum(1)[:, :-1, None] < self.levels).sum(1)
            unknown = self.unknown[:, j]
            self.quantiles[unknown, j] = column.support[below[unknown]]
            if column.levels:
                probabilities[j] = p
            if column.labelled:
                best[:, j] = p.argmax(1)
        best[:, self.medians] = self.quantiles[:, self.medians, 0]
        labelled = [column.labelled for column in self.columns]
        self.quantiles[:, labelled] = np.nan
        found = {"mean": self.mean, "sd": self.sd, "mcse": self.mcse}
        for values in found.values():
            values[:, labelled] = np.nan
        found |= {"lower": self.quantiles[..., 1], "upper": self.quantiles[..., 2]}
        also, asked = self.probabilities[:, starts[-1] :], self.quantiles[..., 3:]
        return Cells(best, found, probabilities, asked, self.band, also, self.probability_mcse)


def _bounds(model: Predictive) -> Bounds:
    columns = model.table.columns[: model.n_modelled]
    ends = np.array([(each.recorded.floor, each.recorded.ceiling) for each in columns], float)
    steps = np.array([each.recorded.step for each in columns], float)
    fences = np.tile([-np.inf, np.inf], (len(columns), 1))
    if model.heavy_tails:
        cells = model.table.values[:, : model.n_modelled]
        least, most = np.fmin.reduce(cells), np.fmax.reduce(cells)
        fences = np.column_stack([2 * least - most, 2 * most - least])
    return Bounds(np.array([each.kind == "count" for each in columns]), ends, steps, fences)
