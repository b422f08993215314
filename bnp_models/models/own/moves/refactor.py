"""Simpler features with the same sums, for the search only.

In many dimensions a chain soon fits the rows with features that mix and correct the true ones,
and then no row can afford to change. If atoms add up, as in ``z @ w``, each row's sum of atoms can
be factorised afresh: by BP-means for an IBP, and by the linear model's annealing for a sparse
product. If they do not add up, the offers fit badly and the search refuses them.
"""

from collections.abc import Iterator

import numpy as np

from bnp_models.models.linear.search import annealed_restaurants
from bnp_models.models.own.moves.target import State
from bnp_models.moves.features.process import Process

MOST_FEATURES = 12
MOST_ROWS = 300
RESTARTS = 5


def binary_features(rng: np.random.Generator, state: State) -> Iterator[State]:
    """Yield a state with each number of features from two up to the present one."""
    from bnp_models.mad_bayes.encoding import encode  # Other models need not wait for scikit-learn.
    from bnp_models.mad_bayes.feature_search import Sample

    active = state.z.any(0)
    sums = state.z[:, active] @ state.atoms.reshape(len(active), -1)[active]
    sample = Sample(sums[rng.permutation(len(sums))[:MOST_ROWS]])
    for count in range(2, min(int(active.sum()), MOST_FEATURES) + 1):
        atoms, trial = (
            np.ascontiguousarray(sample.search(rng, 0.0, count, RESTARTS, 1)),
            state.copy(),
        )
        trial.z[:] = 0
        trial.z[:, : len(atoms)] = encode(sums, atoms)
        trial.atoms[: len(atoms)] = atoms.reshape(len(atoms), *state.atoms.shape[1:])
        yield trial


def crossed_factors(rng: np.random.Generator, state: State, process: Process) -> Iterator[State]:
    """Yield a state for each of a few levels of detail."""
    n_rows, n_features = state.z.shape
    sums = sum(state.atoms[f, state.z[:, f]].reshape(n_rows, -1) for f in range(n_features))
    for z in annealed_restaurants(rng, np.asarray(sums), process, n_features):
        trial = state.copy()
        trial.z[:] = z
        features, labels = np.nonzero(np.arange(state.atoms.shape[1]) <= z.max(0)[:, None])
        # Only sums are fixed by the rows, so take the smallest atoms that give them.
        atoms = np.linalg.lstsq(z[:, features] == labels, sums)[0]
        trial.atoms[features, labels] = atoms.reshape(-1, *state.atoms.shape[2:])
        yield trial
