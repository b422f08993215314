"""Average over as many draws as the accuracy needs.

Every row gets a first round of draws, spread over all the chains. A row whose Monte Carlo error is
still above the tolerance gets as many again, and so on. Near the tolerance a round counts only in
part, so that an answer is a continuous function of the row and never depends on the other rows.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bnp_models._jit import lean
from bnp_models.results.progress import Bar

FIRST_ROUND = 50
ENOUGH = 0.8  # Of the tolerance. From here up to all of it, the next round fades in.
# Between draws, every quantity is taken to vary by this much at least. A row that gives one draw
# all its weight would otherwise seem to have no error.
LEAST_SPREAD = 0.1
FEWEST_EFFECTIVE = 3  # Draws. A row that rests on fewer has no error to state.
N_BATCHES = 16  # Runs of draws. Their means give an error that allows for autocorrelation.


class Turn(NamedTuple):
    """One draw, the rows that need it, and the log of how much it counts for each."""

    draw: int
    rows: np.ndarray
    log_trust: np.ndarray


class Rounds(NamedTuple):
    """How a query goes through the draws."""

    order: np.ndarray  # Any beginning of it is spread evenly over the draws.
    tolerance: float
    bar: Bar  # Its total begins with the first round of every row.
    first: int = FIRST_ROUND
    most: float = math.inf  # No round begins after so many draws.

    def turns(self, n_rows: int, errors: Callable[[], np.ndarray]) -> Iterator[Turn]:
        """Yield the draws, and ask for every row's error after each round."""
        rows, trust, done = np.arange(n_rows), np.ones(n_rows), 0
        counted = self.first
        while len(rows):
            stop = max(2 * done, self.first)
            stop = stop if self.tolerance and 2 * stop <= len(self.order) else len(self.order)
            self.bar.total += (stop - done - counted) * len(rows)
            log_trust = np.log(trust)
            for draw in np.sort(self.order[done:stop]).tolist():
                yield Turn(draw, rows, log_trust)
                self.bar.update(len(rows))
            if stop >= min(len(self.order), self.most):
                return
            trust = trust * np.clip((errors()[rows] / self.tolerance - ENOUGH) / (1 - ENOUGH), 0, 1)
            rows, trust, done, counted = rows[trust > 0], trust[trust > 0], stop, 0

    def batch_of[Draws: (int, np.ndarray)](self, draws: Draws) -> Draws:
        """Return the run that a draw is in."""
        return draws * N_BATCHES // len(self.order)

    def mcse(self, residuals: np.ndarray, squared_weights: np.ndarray) -> np.ndarray:
        """Return a standard error, from each run's weighted sum of residuals on the last axis."""
        n = max(min(N_BATCHES, len(self.order)), 2)
        found = np.sqrt((residuals**2).sum(-1) * n / (n - 1))
        return np.where(squared_weights * FEWEST_EFFECTIVE < 1, found, np.nan)


class Sums(NamedTuple):
    """Rows by quantities. A value g is measured from the first, and a weight w from the largest."""

    largest: np.ndarray  # For each row, as a logarithm.
    first: np.ndarray
    by_batch: np.ndarray  # Of w and of w g.
    spread: np.ndarray  # Of w g^2.
    squared: np.ndarray  # Of w^2 times 1, g and g^2.


@lean
def _add(sums: Sums, batch: int, rows: np.ndarray, log_weights: np.ndarray, x: np.ndarray) -> None:
    for i, row in enumerate(rows):
        rise = log_weights[i] - sums.largest[row]
        # The floor avoids 0 / 0 if every draw that has some quantity gives the row no weight.
        weight = math.exp(max(-abs(rise), -300.0))
        if rise > 0:
            for q in range(x.shape[1]):
                if not math.isnan(sums.first[row, q]):
                    _shrink(sums, row, q, weight)
            sums.largest[row], weight = log_weights[i], 1.0
        for q in range(x.shape[1]):
            if math.isnan(x[i, q]):
                continue
            if math.isnan(sums.first[row, q]):
                sums.first[row, q] = x[i, q]
            gap = x[i, q] - sums.first[row, q]
            sums.by_batch[0, batch, row, q] += weight
            sums.by_batch[1, batch, row, q] += weight * gap
            sums.spread[row, q] += weight * gap * gap
            for power, term in enumerate((1.0, gap, gap * gap)):
                sums.squared[power, row, q] += weight * weight * term


@lean
def _shrink(sums: Sums, row: int, q: int, factor: float) -> None:
    for batch in range(N_BATCHES):
        sums.by_batch[0, batch, row, q] *= factor
        sums.by_batch[1, batch, row, q] *= factor
    sums.spread[row, q] *= factor
    for power in range(3):
        sums.squared[power, row, q] *= factor * factor


class Average:
    """Weighted means of some quantities of each row. A draw that gives NaN for one is skipped."""

    NUMBERS = 4 * N_BATCHES  # That it needs for each quantity of each row.

    def __init__(self, rounds: Rounds, n_rows: int, n_quantities: int) -> None:
        shape, self.rounds = (n_rows, n_quantities), rounds
        zeros = (np.zeros((*more, *shape)) for more in ((2, N_BATCHES), (), (3,)))
        self.sums = Sums(np.full(n_rows, -np.inf), np.full(shape, np.nan), *zeros)

    def add(self, turn: Turn, log_weights: np.ndarray, values: np.ndarray) -> None:
        """Count one draw."""
        batch = self.rounds.batch_of(turn.draw)
        _add(self.sums, batch, turn.rows, log_weights, np.ascontiguousarray(values))

    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        weight, total = self.sums.by_batch.sum(1)
        weight = np.where(weight > 0, weight, np.nan)
        return weight, total / weight

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the means, and the variances between draws."""
        weight, gap = self._totals()
        return self.sums.first + gap, np.maximum(self.sums.spread / weight - gap**2, 0)

    def errors(self, units: np.ndarray) -> np.ndarray:
        """Return each row's largest error in these `units`, were the draws independent."""
        (weight, gap), (ones, gaps, squares) = self._totals(), self.sums.squared
        with np.errstate(divide="ignore", invalid="ignore"):
            total = (squares - 2 * gap * gaps + gap**2 * ones) / units**2
            return np.fmax.reduce(np.sqrt(np.fmax(total, ones * LEAST_SPREAD**2)) / weight, 1)

    def mcse(self) -> np.ndarray:
        """Return the Monte Carlo standard error of each mean."""
        (weight, gap), (weights, totals) = self._totals(), self.sums.by_batch
        residuals = np.moveaxis((totals - gap * weights) / weight, 0, -1)
        return self.rounds.mcse(residuals, self.sums.squared[0] / weight**2)


class Ratio:
    """For each row, the ratio of two sums over the draws. `terms` gives a draw's two logarithms."""

    def __init__(
        self, rounds: Rounds, n_rows: int, terms: Callable[[Turn], tuple[np.ndarray, np.ndarray]]
    ) -> None:
        self.rounds, self.draws = rounds, list[int]()
        self._logs = np.empty((len(rounds.order), 2, n_rows))
        for turn in rounds.turns(n_rows, self._errors):
            own = self._logs[len(self.draws)]
            own[:] = -np.inf
            own[:, turn.rows] = np.array(terms(turn)) + turn.log_trust
            self.draws.append(turn.draw)

    def shares(self) -> np.ndarray:
        """Return each draw's share of the upper sum and of the lower, as 2 by draws by rows."""
        with np.errstate(invalid="ignore"):  # A row may be too far out to have any density.
            return softmax(self._logs[: len(self.draws)], axis=0).swapaxes(0, 1)

    def _errors(self) -> np.ndarray:
        upper, lower = self.shares()
        return np.sqrt(
            np.maximum(((upper - lower) ** 2).sum(0), LEAST_SPREAD**2 * (lower**2).sum(0))
        )

    def logarithm(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the log of the ratio, and its Monte Carlo standard error."""
        upper, lower = logsumexp(self._logs[: len(self.draws)], axis=0)
        runs = np.eye(N_BATCHES)[self.rounds.batch_of(np.array(self.draws))]
        shares = self.shares()
        residuals = (shares[0] - shares[1]).T @ runs
        return upper - lower, self.rounds.mcse(residuals, (shares**2).sum(1).max(0))
