"""The results of the hidden Markov model."""

import functools

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnp_models.data.table import Table
from bnp_models.models.hmm.chain import HYPERS, Chain, draw_matrix
from bnp_models.models.hmm.lags.family import LaggedStudent  # noqa: F401  Results name it.
from bnp_models.models.hmm.times import Sequences, Times
from bnp_models.processes.labels import cross_table
from bnp_models.processes.sticky import top_weights
from bnp_models.results.description import columns_from
from bnp_models.results.kinds import PartitionResult
from bnp_models.results.summaries.draws import evenly

MOST_DRAWS, MOST_LABELS = 2000, 50_000_000  # That transition matrices are drawn from.


class SequenceResult(PartitionResult):
    """Its clusters are states."""

    factories = "hdp_hmm"
    noun = "states"

    @property
    def lags(self) -> int:
        """The number of earlier rows that a row is regressed on."""
        return max(column.lags for column in self.columns)

    @functools.cached_property
    def sequences(self) -> Sequences:
        """Each row's sequence and time."""
        details = self.description.details
        (column,) = columns_from(details["sequence_column"]) or [None]
        times = Times(np.array(self.flat("time")[0], float), *details["time"])
        return Sequences(self.flat("sequences")[0].astype(int), column, times)

    @functools.cached_property
    def order(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows one sequence after another, and which of those begin a sequence."""
        codes, _, times = self.sequences
        order = np.lexsort([times.values, codes])
        return order, np.append(True, np.diff(codes[order]) != 0)

    def steps(self, labels: np.ndarray, n_labels: int) -> np.ndarray:
        """Count the steps from each label to each."""
        order, starts = self.order
        path, follows = labels[order], ~starts[1:]
        return cross_table(path[:-1][follows], path[1:][follows], n_labels, n_labels)

    @functools.cached_property
    def _prior_draws(self) -> dict[str, np.ndarray]:
        return {key: self.flat(key) for key in ("z", "sticks", *HYPERS)}

    def matrix(self, rng: np.random.Generator, draw: int, more: ArrayLike = ()) -> np.ndarray:
        """Draw the transition matrix of a draw's states, and of new ones with `more` lengths."""
        z, sticks, *hypers = (each[draw] for each in self._prior_draws.values())
        b = top_weights(lengths := np.append(sticks[: int(z.max()) + 1] / hypers[0], more))
        counts = np.vstack([self.steps(z, len(b)), np.zeros(len(b), np.int64)]).astype(np.int64)
        chain = Chain(self.order[1], counts, b, np.array([-lengths.sum()]), np.array(hypers, float))
        return draw_matrix(rng, chain, np.arange(len(b)))

    @staticmethod
    def groups_of_states(z: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the group that holds most of each state's rows."""
        return cross_table(z, groups, int(z.max()) + 1, int(groups.max()) + 1).argmax(1)

    def grouped_matrices(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return draws of the transition matrix between some groups, and of the chance to leave.

        A group's line is the mean of its states' lines, by their sizes, or NaN if it has no state.
        """
        rng, draws, n = np.random.default_rng(0), self._prior_draws["z"], int(groups.max()) + 1
        chosen = evenly(len(draws), int(np.clip(MOST_LABELS // len(groups), 100, MOST_DRAWS)))
        matrices, leaving = np.empty((len(chosen), n, n)), np.empty((len(chosen), n))
        for at, draw in enumerate(chosen):
            member = np.eye(n)[self.groups_of_states(draws[draw], groups)]
            lines = self.matrix(rng, draw)[:-1] @ member
            sizes = member.T * np.bincount(draws[draw])
            with np.errstate(invalid="ignore"):
                own = sizes @ lines / sizes.sum(1, keepdims=True)
            matrices[at], leaving[at] = own / own.sum(1, keepdims=True), 1 - own.diagonal()
        return matrices, np.maximum(leaving, 0)

    def population_shares(self, groups: np.ndarray) -> np.ndarray:
        return long_run_shares(self.grouped_matrices(groups)[0], np.bincount(groups))

    def confusions(self, labels: np.ndarray) -> np.ndarray:
        """States that often follow each other are taken for the phases of one."""
        return self.steps(labels, labels.max() + 1).astype(float)

    def rows_per_independent(self, table: Table, groups: np.ndarray) -> np.ndarray | float:
        """With lags, it is that of an autoregression of order 1 about each group's mean."""
        if not self.lags:
            return 1.0
        order, starts = self.order
        cells, path = pd.DataFrame(table.values[order]), groups[order]
        cells -= cells.groupby(path).transform("mean")
        stays = ~starts & (path == np.roll(path, 1))
        products = (cells * cells.shift())[stays].groupby(path[stays]).mean()
        rho = (products / (cells**2).groupby(path).mean()).fillna(0).clip(0, 0.999).to_numpy()
        return np.where([column.lags for column in table.columns], (1 + rho) / (1 - rho), 1.0)


def long_run_shares(matrices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each matrix's stationary law, or its limit from the states' present `sizes`."""
    exists = ~np.isnan(matrices[:, :, 0])
    power = (np.nan_to_num(matrices) + np.eye(len(sizes))) / 2  # So that no cycle goes on for ever.
    for _ in range(60):
        power = power @ power
        power /= power.sum(2, keepdims=True)
    shares = np.einsum("dj,djk->dk", exists * sizes, power)
    return shares / shares.sum(1, keepdims=True)
