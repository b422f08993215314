"""Simpler binary features with the same sums, for the search only.

In many dimensions a chain soon fits the rows with features that mix and correct the true ones,
and then no row can afford to change. If atoms add up, as in ``z @ w``, BP-means can factorise
each row's sum of atoms afresh. If they do not, its offers fit badly and the search refuses them.
"""

from collections.abc import Iterator

import numpy as np

from bnp_models.kernels.general.target import State
from bnp_models.mad_bayes.encoding import encode
from bnp_models.mad_bayes.feature_search import Sample

MOST_FEATURES = 12
MOST_ROWS = 300
RESTARTS = 5


def refactorings(rng: np.random.Generator, state: State) -> Iterator[State]:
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


def compile_refactoring() -> None:
    """Compile BP-means, by running it on two rows."""
    state = State(np.eye(2, dtype=np.int64), np.eye(2).reshape(2, 1, 1, 2), np.empty(0))
    next(refactorings(np.random.default_rng(0), state))
