"""What a model must provide to answer queries."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bnp_models.data.arguments import TableLike
from bnp_models.data.censoring import is_censored
from bnp_models.data.covariates import covariates_like
from bnp_models.data.ranges import Ranges
from bnp_models.data.table import Table
from bnp_models.moves.features.process import Process
from bnp_models.results.component import Component
from bnp_models.results.progress import progress
from bnp_models.results.queries.laws import NO_LAWS, Laws

GOLDEN = (5**0.5 - 1) / 2


class Seating(NamedTuple):
    """Some rows under one draw."""

    log_density: np.ndarray  # Of each row's observed cells.
    shares: dict[int, np.ndarray]  # For each slot of z, rows by its values. The last is a new one.
    novelty: np.ndarray  # The probability of any cluster, value or feature that is new.
    laws: Laws = NO_LAWS  # Of the missing cells, if they were asked for.


class Predictive:
    """The law of a row given one draw of the other rows' labels, and their cells.

    `x` is rows by columns, with NaN for missing cells. `own` is None for new rows. Otherwise it
    says which rows of the data they are, and each is then left out of what it is judged by.

    A model's covariates are the last columns of `table` and of `x`, and are never missing.
    """

    has_random_density = False
    heavy_tails = False  # Whether a real cell may have no mean.

    def __init__(self, part: Component, covariates: Table | None = None) -> None:
        part.require_all_rows("Predictions")
        self.part, self.z, (values, columns, rows) = part, part.flat("z"), part.table
        self.covariates = Table(values[:, :0], (), rows) if covariates is None else covariates
        self.n_modelled = len(columns)
        self.table = Table(values, columns + self.covariates.columns, rows)
        if self.covariates.columns:
            self.table = self.table._replace(values=np.hstack([values, self.covariates.values]))
        self.knows_outcome = part.has_own_likelihood  # Whether a fitted row's outcome is given.
        self.n_draws, self.prior = len(self.z), part.record.load("prior")
        self._parameters = {key: part.flat(key) for key in self.prior.domains}
        self.ranges = Ranges(columns, values)
        self._labels = [part.z[dim].values for dim in ("chain", "draw")]
        self.level_starts = np.cumsum([0, *(len(column.support) for column in columns)])
        self.asked = columns  # As the rows in question have them. New rows bring their own windows.

    def unknown(self, x: np.ndarray) -> np.ndarray:
        """Tell which cells are missing or censored."""
        found = np.isnan(x)
        for j in (j for j, column in enumerate(self.asked) if column.windows):
            found[:, j] |= is_censored(self.asked[j], x[:, j])
        return found

    def as_columns(self, data: TableLike) -> TableLike:
        """Return new rows, with any covariates that their index holds among their columns."""
        return data

    def read_covariates(self, frame: pd.DataFrame) -> Table:
        """Return those of new rows."""
        return covariates_like(frame, self.covariates.columns)

    def estimate(self) -> np.ndarray | None:
        """Return the estimated cluster of each entry of a draw of `z`, if not by `partition`."""
        return None

    def ask(self, table: Table) -> None:
        """Take note of the new rows that a query is about."""
        self.asked = table.columns[: self.n_modelled]

    def parameters(self, draw: int) -> dict[str, float]:
        """Return the parameters of the prior over labels."""
        return {key: draws[draw] for key, draws in self._parameters.items()}

    def process(self, draw: int) -> Process:
        """Return a prior over features, as moves see it."""
        return self.prior.process(len(self.table.rows), self.part.size, 0, **self.parameters(draw))

    def own_rng(self, draw: int) -> np.random.Generator:
        """Return random numbers that depend on nothing but a draw's place in its result."""
        chains, draws = self._labels
        return np.random.default_rng([chains[draw // len(draws)], draws[draw % len(draws)]])

    def order(self, shift: float = 0.0) -> np.ndarray:
        """Return the draws so that any number of the first are spread evenly over the chains."""
        chains, draws = (np.argsort(each, kind="stable") for each in self._labels)
        places = (chains[:, None] * len(draws) + draws).ravel()
        return places[np.argsort((np.arange(self.n_draws) * GOLDEN + shift) % 1)]

    def seat(self, draw: int, x: np.ndarray, own: np.ndarray | None, laws: bool = False) -> Seating:
        """Sum over each row's latent state."""
        raise NotImplementedError

    def shares(self, draw: int, x: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return just the shares of some fitted rows, if the model has one partition."""
        raise NotImplementedError

    def complete(
        self, rng: np.random.Generator, draw: int, x: np.ndarray, own: np.ndarray | None
    ) -> np.ndarray:
        """Return `x` with its `unknown` cells drawn."""
        raise NotImplementedError

    def log_densities(self, x: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        """Return each row's log density under each draw: draws by rows."""
        found = np.empty((self.n_draws, len(x)))
        with progress("Scoring", self.n_draws) as bar:
            for draw in range(self.n_draws):
                found[draw] = self.seat(draw, x, own).log_density
                bar.update()
        return found

    def seat_at_random(self, draw: int, x: np.ndarray, laws: bool = False) -> Seating:
        """Seat new rows with every parameter drawn and none integrated out, for credible bands.

        It needs `has_random_density`, and gives no shares.
        """
        raise NotImplementedError
