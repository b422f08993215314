"""Simpler features with the same sums, for the search only.

In many dimensions a chain soon fits the rows with features that mix and correct the true ones,
and then no row can afford to change. If atoms add up, as in ``z @ w``, each row's sum of atoms can
be factorised afresh: by BP-means for an IBP, and by the linear model's annealing for a sparse
product. If they do not add up, the offers fit badly and the search refuses them.
"""

from collections.abc import Iterator

import numpy as np

from bnp_models.kernels.features.search import annealed_restaurants
from bnp_models.kernels.features.state import Process
from bnp_models.kernels.general.prior import Prior
from bnp_models.kernels.general.target import State
from bnp_models.mad_bayes.encoding import encode
from bnp_models.mad_bayes.feature_search import Sample

MOST_FEATURES = 12
MOST_ROWS = 300
RESTARTS = 5


def refactorings(rng: np.random.Generator, state: State, prior: Prior) -> Iterator[State]:
    """Yield states of a feature model that give each row nearly the same sum of atoms."""
    return _binary(rng, state) if prior.kind == "ibp" else _crossed(rng, state, prior)


def _binary(rng: np.random.Generator, state: State) -> Iterator[State]:
    """Yield a state with each number of features from two up to the present one."""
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


def _crossed(rng: np.random.Generator, state: State, prior: Prior) -> Iterator[State]:
    """Yield a state for each of a few levels of detail."""
    n_rows, n_features = state.z.shape
    sums = sum(state.atoms[f, state.z[:, f]].reshape(n_rows, -1) for f in range(n_features))
    process = Process(True, prior.first, prior.second, prior.size, int(prior.most_tables))
    for z in annealed_restaurants(rng, np.asarray(sums), process, n_features):
        trial = state.copy()
        trial.z[:] = z
        features, labels = np.nonzero(np.arange(prior.n_labels) <= z.max(0)[:, None])
        # Only sums are fixed by the rows, so take the smallest atoms that give them.
        atoms = np.linalg.lstsq(z[:, features] == labels, sums)[0]
        trial.atoms[features, labels] = atoms.reshape(-1, *state.atoms.shape[2:])
        yield trial


def compile_refactoring(prior: Prior) -> None:
    """Compile what the offers come from, by asking for one on four rows."""
    z, slots = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), 1 if prior.kind == "ibp" else 4
    state = State(z, np.arange(4.0 * slots).reshape(2, slots, 1, 2) ** 2, np.empty(0))
    small = prior._replace(first=1.0, second=0.5, n_labels=4, size=np.inf, most_tables=8)
    list(refactorings(np.random.default_rng(0), state, small))
