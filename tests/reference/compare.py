"""Compare Monte Carlo output with exact values, within its own error."""

import numpy as np

Z_LIMIT = 4.5  # With 60 batches, a right sampler exceeds this once in 30,000 comparisons.
BATCHES = 60


def standard_error(draws):
    """Batch means, which allow for autocorrelation."""
    draws = np.asarray(draws, float)
    batches = draws[: len(draws) // BATCHES * BATCHES].reshape(BATCHES, -1, *draws.shape[1:])
    return batches.mean(1).std(0, ddof=1) / np.sqrt(BATCHES)


def assert_mean(draws, exact, precision):
    """`precision` bounds the standard error, so that a noisy run cannot pass by being vague."""
    error, mean = standard_error(draws), np.mean(draws, axis=0)
    assert np.all(error < precision), f"too noisy to judge: {error}"
    assert np.all(np.abs(mean - exact) <= Z_LIMIT * error + 1e-12), f"{mean} != {exact} ± {error}"


def assert_frequencies(states, exact, precision=0.012):
    """Check a sequence of hashable states against a dict of probabilities."""
    assert set(states) <= set(exact), f"impossible states: {set(states) - set(exact)}"
    # Rare states are pooled: alone, their errors would be far from normal.
    common = [state for state, p in exact.items() if p * len(states) >= 150]
    index = {state: i for i, state in enumerate(common)}
    p = np.array([exact[state] for state in common] + [0.0])
    p[-1] = max(1 - p.sum(), 0)
    hits = np.array([index.get(state, len(common)) for state in states])[:, None] == range(len(p))
    error = np.maximum(standard_error(hits), np.sqrt(np.maximum(p, 10 / len(hits)) / len(hits)))
    assert error.max() < precision, f"too noisy to judge: {error.max()}"
    z = np.abs(hits.mean(0) - p) / error
    worst = int(np.argmax(z))
    assert z[worst] < Z_LIMIT, (
        f"{[*common, 'rare states'][worst]}: {hits.mean(0)[worst]:.4f} != {p[worst]:.4f}"
    )


def normalise(weights):
    total = sum(weights.values())
    return {state: weight / total for state, weight in weights.items()}
