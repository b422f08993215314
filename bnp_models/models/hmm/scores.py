"""`score` of new sequences."""

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bnp_models.data.arguments import TableLike
from bnp_models.models.hmm.predictive import SequencePredictive
from bnp_models.models.hmm.result import SequenceResult
from bnp_models.results.queries.averaging import rounds_of
from bnp_models.results.queries.rounds import FIRST_ROUND, N_BATCHES
from bnp_models.results.queries.rows import read_rows


def score(part: SequenceResult, data: TableLike, tolerance: float) -> xr.DataArray:
    """Do the work of `bnp_models.score`.

    A row's density given the earlier rows is the ratio of two means over the draws: of the density
    of its sequence up to it, and up to the row before. So every row must get the same draws.
    """
    if data is None:
        raise ValueError(
            "A sequence's rows cannot be left out one at a time. Pass new sequences, or the fitted "
            "data again to score each row given those before it."
        )
    model = SequencePredictive(part)
    asked = read_rows(model, data, None, expect_all=True)
    series = model.new
    firsts, lengths = np.flatnonzero(series.starts), np.bincount(series.of_row)
    sums = np.full((N_BATCHES, len(series.x)), -np.inf)  # Of the density up to each row.
    counts, squares = np.zeros(N_BATCHES), np.full(len(firsts), -np.inf)

    def error() -> np.ndarray:
        """That of the worst sequence's total, shared as if among independent rows."""
        unevenness = np.exp(squares - 2 * logsumexp(sums[:, firsts + lengths - 1], axis=0))
        return np.sqrt(np.max((unevenness - 1 / counts.sum()) / lengths, initial=0, keepdims=True))

    with rounds_of(model, tolerance, "Scoring", FIRST_ROUND) as rounds:
        for turn in rounds.turns(1, error):
            totals = np.cumsum(found := model.filtered(model.drawn(turn.draw), series)[0])
            totals -= (totals - found)[firsts][series.of_row]
            batch = rounds.batch_of(turn.draw)
            sums[batch], counts[batch] = np.logaddexp(sums[batch], totals), counts[batch] + 1
            squares = np.logaddexp(squares, 2 * totals[firsts + lengths - 1])
    upper = logsumexp(sums, axis=0)
    lower = np.where(series.starts, np.log(counts.sum()), np.roll(upper, 1))
    shares = np.exp(sums - upper)
    before = np.where(series.starts, counts[:, None] / counts.sum(), np.roll(shares, 1, axis=1))
    mcse = rounds.mcse((shares - before).T, np.maximum((shares**2).sum(0), (before**2).sum(0)))
    at = asked.answerable().values[:, -1].astype(int)
    scores = xr.DataArray((upper - lower)[at], {"mcse": ("row", mcse[at])}, "row", "score")
    return asked.labelled(scores, {"score": -np.inf})
