"""Kingman's paintbox: every exchangeable partition is a mixture of these."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import comb, logsumexp, xlogy

from bnp_models.data.arguments import PROBABILITY, Seed, check_array, check_count, check_sizes
from bnp_models.processes.labels import by_first_appearance
from bnp_models.processes.series import log_assignments


class KingmanPaintbox:
    """Intervals of [0, 1]. Rows whose uniform points fall in one interval share a block.

    Parameters
    ----------
    lengths : array_like
        The intervals' lengths, which sum to at most 1.

    Attributes
    ----------
    lengths : numpy.ndarray
    dust : float
        The length left over. Each row that lands there is a block by itself.

    References
    ----------
    Kingman (1978). The representation of partition structures.

    Examples
    --------
    >>> from bnp_models.processes import KingmanPaintbox
    >>> KingmanPaintbox([0.5, 0.25]).paint([0.6, 0.1, 0.9, 0.4, 0.8]).tolist()
    [0, 1, 2, 1, 3]
    """

    def __init__(self, lengths: ArrayLike) -> None:
        self.lengths = check_array("lengths", lengths, PROBABILITY)
        if self.lengths.ndim != 1 or self.lengths.sum() > 1 + 1e-9:
            raise ValueError(f"lengths must be a list that sums to at most 1, got {lengths!s}.")
        self.dust = max(1 - float(self.lengths.sum()), 0.0)

    def __repr__(self) -> str:
        return f"KingmanPaintbox({len(self.lengths)} intervals, dust={self.dust:.3g})"

    def paint(self, points: ArrayLike) -> np.ndarray:
        """Return the partition that these points of [0, 1) give, in order of first appearance."""
        points = check_array("points", points, PROBABILITY).ravel()
        interval = np.searchsorted(np.cumsum(self.lengths), points, side="right")
        in_dust = interval == len(self.lengths)
        return by_first_appearance(interval + in_dust * np.arange(len(points)))

    def simulate(self, n: int, *, random_seed: Seed = None) -> np.ndarray:
        """Drop `n` uniform points and return their partition."""
        return self.paint(np.random.default_rng(random_seed).random(check_count("n", n)))

    def log_eppf(self, sizes: ArrayLike) -> float:
        """Return the log probability of one partition with these block sizes."""
        sizes = check_sizes(sizes)
        # Size 1 always comes first, as those blocks may also be dust.
        kinds, multiplicities = np.unique([1, *sizes], return_counts=True)
        multiplicities[0] -= 1
        weights = xlogy(kinds, self.lengths[:, None])
        table = log_assignments(weights, np.zeros(len(weights)), multiplicities)
        singles, placed = multiplicities[0], np.arange(multiplicities[0] + 1)
        dust = np.log(comb(singles, placed)) + xlogy(singles - placed, self.dust)
        return float(logsumexp(table[(slice(None), *multiplicities[1:])] + dust))
