"""A chain's first labels. Whole documents are dealt out among some topics.

Topics close more readily than they open, so there are usually many. But where topics are broad,
spare ones take thousands of sweeps to close, and meanwhile hold the words that the true ones share.

K topics give the table of counts K - 1 singular values above those of its noise. Shuffling the
words shows how large those are. If they are small, and a few values stand clear of them, the chain
starts with that K. Its moves may still open more.
"""

import math

import numpy as np
from scipy import sparse

MANY_TOPICS = 0.6, 1.3  # Times the root of the number of words, or the terms if they are fewer.
MOST_COUNTED = 8  # Singular values. Among more topics, one may be a combination of the others.
MOST_NOISE = 0.35  # For its largest singular value. Topics with no term in common have nearly 1.
MARGIN = 1.1  # Over the noise.
PADDING = 10  # Words added to each total, so that one stray word has no large value of its own.
POWER_STEPS, GROUPING_STEPS, GROUPINGS = 8, 10, 5


def first_labels(
    rng: np.random.Generator, documents: np.ndarray, words: np.ndarray, most: float
) -> np.ndarray:
    """Return a topic for each word, from up to `most`. Terms are numbered among those in use."""
    wanted = rng.uniform(*MANY_TOPICS) * min(math.sqrt(len(words)), words.max() + 1)
    n_topics, documents = math.ceil(min(wanted, most)), np.unique_inverse(documents)[1]
    noise = _spectrum(rng, documents, rng.permutation(words), 4)[0][0]
    if noise < MOST_NOISE:
        values, scores = _spectrum(rng, documents, words, MOST_COUNTED)
        n = int((values > MARGIN * noise).sum())
        # If the values run out, or fade into the noise, there may be many more topics.
        if 0 < n < min(n_topics, len(values) - 1) and values[n - 1] > MARGIN * values[n]:
            return _groups(rng, scores[:, :n], n + 1)[documents]
    return (rng.permutation(documents.max() + 1) % n_topics)[documents]


def _spectrum(
    rng: np.random.Generator, documents: np.ndarray, words: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the `n` largest singular values of Pearson's residuals, and documents' scores."""
    lengths, uses = np.bincount(documents), np.bincount(words)
    down, across = (lengths + PADDING) ** -0.5, (uses + PADDING) ** -0.5
    table = sparse.csr_array((down[documents] * across[words], (documents, words)))
    left, right = lengths * down / len(words), uses * across  # Their product is what is expected.
    basis = rng.normal(size=(len(lengths), min(n, *table.shape)))
    for _ in range(POWER_STEPS):
        terms = table.T @ basis - np.outer(right, left @ basis)
        basis = np.linalg.qr(table @ terms - np.outer(left, right @ terms))[0]
    terms = table.T @ basis - np.outer(right, left @ basis)
    squares, turn = np.linalg.eigh(terms.T @ terms)
    return np.sqrt(np.abs(squares[::-1])), basis @ turn[:, ::-1] * down[:, None]


def _groups(rng: np.random.Generator, scores: np.ndarray, k: int) -> np.ndarray:
    """Return the best of a few runs of k-means, each from rows that are far apart."""
    runs = []
    for _ in range(GROUPINGS):
        centres = scores[rng.integers(len(scores), size=1)]
        for _ in range(k - 1):
            furthest = (_offsets(scores, centres).min(1) + (scores**2).sum(1)).argmax()
            centres = np.vstack([centres, scores[furthest]])
        for _ in range(GROUPING_STEPS):
            members = np.eye(k)[labels := _offsets(scores, centres).argmin(1)]
            centres = members.T @ scores / np.maximum(members.sum(0), 1)[:, None]
        runs.append((_offsets(scores, centres).min(1).sum(), labels))
    return min(runs, key=lambda run: run[0])[1]


def _offsets(scores: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the squared distances from the centres, less each row's own squared length."""
    return (centres**2).sum(1) - 2 * scores @ centres.T
