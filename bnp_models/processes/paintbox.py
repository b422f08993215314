"""Feature paintboxes (Broderick, Pitman and Jordan, 2013), and which of them have an EFPF."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from bnp_models.data.arguments import PROBABILITY, Seed, check_array, check_count, check_labels

MOST_FREQUENCIES = 16  # Their paintbox has 2^16 intervals.
MOST_ASSIGNMENTS = 500_000
TOLERANCE = 1e-9


class FeaturePaintbox:
    """Overlapping subsets of [0, 1], one per feature. A row's uniform point picks its features.

    The unit interval is cut into pieces, each of which lies in a fixed set of features.

    Parameters
    ----------
    patterns : array_like
        A binary matrix of pieces by features.
    lengths : array_like
        The pieces' lengths, from left to right. They sum to 1.

    Attributes
    ----------
    patterns, lengths : numpy.ndarray
    frequencies : numpy.ndarray
        Each feature's total length.

    References
    ----------
    Broderick, Pitman and Jordan (2013). Feature allocations, probability functions, and paintboxes.

    Examples
    --------
    >>> from bnp_models import processes
    >>> box = processes.FeaturePaintbox.from_intervals([[(0, 0.6)], [(0.4, 1)]])
    >>> box.paint([0.1, 0.5, 0.9]).tolist()
    [[1, 0], [1, 1], [0, 1]]
    """

    def __init__(self, patterns: ArrayLike, lengths: ArrayLike) -> None:
        self.patterns = check_labels("patterns", patterns, binary=True)
        self.lengths = check_array("lengths", lengths, PROBABILITY)
        if self.lengths.shape != self.patterns.shape[:1] or abs(self.lengths.sum() - 1) > 1e-9:
            raise ValueError(
                f"lengths must have one entry per pattern and sum to 1, got {lengths!s}."
            )
        self.frequencies = np.minimum(self.lengths @ self.patterns, 1.0)

    def __repr__(self) -> str:
        return "FeaturePaintbox({} pieces, {} features)".format(*self.patterns.shape)

    @classmethod
    def from_intervals(cls, features: Sequence[Sequence[tuple[float, float]]]) -> Self:
        """Build a paintbox from each feature's list of (start, end) intervals."""
        spans = [check_array("intervals", f, PROBABILITY).reshape(-1, 2) for f in features]
        if any(np.any(span[:, 0] > span[:, 1]) for span in spans):
            raise ValueError("Each interval must be (start, end), with start at most end.")
        cuts = np.unique(np.concatenate([[0.0, 1.0], *(span.ravel() for span in spans)]))
        middles = (cuts[:-1, None] + cuts[1:, None]) / 2
        inside = [((span[:, 0] < middles) & (middles < span[:, 1])).any(1) for span in spans]
        return cls(np.reshape(inside, (len(spans), len(middles))).T, np.diff(cuts))

    @classmethod
    def from_frequencies(cls, frequencies: ArrayLike) -> Self:
        """Build the paintbox of independent features: each takes its share of every piece."""
        q = check_array("frequencies", frequencies, PROBABILITY).ravel()
        if len(q) > MOST_FREQUENCIES:
            raise ValueError(f"frequencies has {len(q)} entries; the limit is {MOST_FREQUENCIES}.")
        patterns = np.array(list(itertools.product((1, 0), repeat=len(q))), int)
        return cls(patterns, np.where(patterns, q, 1 - q).prod(1))

    @classmethod
    def two_features(cls, p10: float, p01: float, p11: float, p00: float) -> Self:
        """Build the two-feature example. It has an EFPF only if p10 * p01 equals p11 * p00."""
        return cls([[1, 0], [1, 1], [0, 1], [0, 0]], [p10, p11, p01, p00])

    def paint(self, points: ArrayLike) -> np.ndarray:
        """Return the features of these points of [0, 1), with one column per feature."""
        points = check_array("points", points, PROBABILITY).ravel()
        return self.patterns[np.searchsorted(np.cumsum(self.lengths)[:-1], points, side="right")]

    def simulate(self, n: int, *, random_seed: Seed = None) -> np.ndarray:
        """Drop `n` uniform points and return their features, with one column per feature."""
        return self.paint(np.random.default_rng(random_seed).random(check_count("n", n)))

    def log_probability(self, z: ArrayLike) -> float:
        """Return the log probability of an allocation whose features are in random order.

        Empty columns are ignored, and features have no names: the sum is over all the ways in
        which the columns of `z` can be the paintbox's features.
        """
        z, n_features = check_labels("z", z, binary=True), self.patterns.shape[1]
        z = z[:, z.any(0)]
        if n_features > MOST_FREQUENCIES or math.perm(n_features, z.shape[1]) > MOST_ASSIGNMENTS:
            raise ValueError(
                f"There are too many ways to match {z.shape[1]} columns to {n_features} features. "
                "Every paintbox with up to 9 features is within the limit."
            )
        if z.shape[1] > n_features:
            return -math.inf
        bits = 2 ** np.array(list(itertools.permutations(range(n_features), z.shape[1])), int)
        rows, repeats = np.unique(z, axis=0, return_counts=True)
        with np.errstate(divide="ignore"):
            log_p = np.log(_pattern_probabilities(self)[bits @ rows.T])
        return float(logsumexp((log_p * repeats).sum(1)) - math.lgamma(z.shape[1] + 1))


class Witness(NamedTuple):
    """Two allocations with the same feature sizes and different probabilities."""

    first: np.ndarray
    second: np.ndarray
    first_probability: float
    second_probability: float


class EFPFVerdict(NamedTuple):
    """Whether a paintbox has an EFPF, and the proof if it has none. True only if it has one."""

    has_efpf: bool
    witness: Witness | None

    def __bool__(self) -> bool:
        return self.has_efpf


def has_efpf(paintbox: FeaturePaintbox) -> EFPFVerdict:
    """Decide whether an allocation's probability depends on its feature sizes alone.

    The allocations with an EFPF are the feature frequency models. A fixed paintbox is one exactly
    when its features are independent, which is tested to a relative tolerance of 1e-9.

    Parameters
    ----------
    paintbox : FeaturePaintbox
        With up to 16 features, or 9 for a witness to be sure to fit.

    Returns
    -------
    EFPFVerdict
        ``has_efpf``, and a ``witness`` if that is False.

    References
    ----------
    Broderick, Pitman and Jordan (2013). Feature allocations, probability functions, and paintboxes.

    Examples
    --------
    >>> from bnp_models.processes import FeaturePaintbox, has_efpf
    >>> has_efpf(FeaturePaintbox.from_frequencies([0.2, 0.7])).has_efpf
    True
    >>> witness = has_efpf(FeaturePaintbox.two_features(0.4, 0.4, 0.1, 0.1)).witness
    >>> witness.first.tolist(), witness.second.tolist()
    ([[1, 0], [0, 1]], [[0, 0], [1, 1]])
    """
    independent = _pattern_probabilities(FeaturePaintbox.from_frequencies(paintbox.frequencies))
    p = _pattern_probabilities(paintbox)
    if np.allclose(p, independent, rtol=TOLERANCE, atol=1e-14):
        return EFPFVerdict(True, None)
    for first, second in _swaps(p, paintbox.patterns.shape[1]):
        logs = paintbox.log_probability(first), paintbox.log_probability(second)
        if abs(logs[0] - logs[1]) > TOLERANCE / 100:
            used = first.any(0)
            witness = Witness(first[:, used], second[:, used], *map(math.exp, logs))
            return EFPFVerdict(False, witness)
    raise ArithmeticError("The features are dependent, but too slightly to show in five rows.")


def _pattern_probabilities(paintbox: FeaturePaintbox) -> np.ndarray:
    """Return the probability of each set of features, indexed as a binary number."""
    n_features = paintbox.patterns.shape[1]
    codes = paintbox.patterns @ 2 ** np.arange(n_features)
    return np.bincount(codes, paintbox.lengths, 2**n_features)


def _swaps(p: np.ndarray, n_features: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield allocations before and after two rows swap a feature that is not independent.

    Forgetting the features' names can hide the change, so further rows are added to reveal them.
    """
    likeliest = np.argsort(-p, kind="stable")[: np.count_nonzero(p)].tolist()
    for n_extra in range(4):
        for a, b in itertools.combinations(likeliest, 2):
            for bit in (1 << k for k in range(n_features) if (a ^ b) >> k & 1):
                if math.isclose(p[a] * p[b], p[a ^ bit] * p[b ^ bit], rel_tol=TOLERANCE / 10):
                    continue
                for extra in itertools.combinations_with_replacement(likeliest, n_extra):
                    rows = np.array([[a, b, *extra], [a ^ bit, b ^ bit, *extra]])
                    first, second = rows[..., None] >> np.arange(n_features) & 1
                    yield first, second
