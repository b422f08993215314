"""The linear models on four rows, as their kernels take them."""

import functools
import math

import numpy as np
from cases import GAPS, X4
from reference import features as ref
from reference.compare import assert_frequencies
from weights import process_of

from bnp_models.models.linear import binary_moves
from bnp_models.models.linear.design import Data, Scales
from bnp_models.models.linear.joint import Posterior
from bnp_models.models.linear.restaurant_moves import restructure_restaurants
from bnp_models.moves.features import restaurants
from bnp_models.moves.features.state import new_structure, set_feature
from bnp_models.moves.tally import new_tally

INF, SLOTS, GAMMA, SCALES = math.inf, 3, 0.8, Scales(0.6, 1.1)
INTERCEPT_SD = 0.4  # Narrow, so that leaving the intercept's prior out would show.
MODELS = {
    "ibp, K = 3": (False, 1.5, 3.0, False),
    "ibp, infinite": (False, 1.5, INF, False),
    "ibp with intercept": (False, 1.5, 5.0, True),
    "sparse, M = 3": (True, 0.3, 3.0, True),
    "sparse, infinite": (True, 0.3, INF, True),
}
IBPS, PRODUCTS = list(MODELS)[:3], list(MODELS)[3:]
TABLES = {"whole": X4 + 0.3, "gaps": GAPS + 0.3}
STATES = {False: ((0, 0, 1, 1), (1, 1, 0, 1)), True: ((0, 0, 1, 1), (0, 1, 0, 2))}
TALLY = new_tally(3)


@functools.cache
def joint(name, table="whole", gamma=GAMMA, scales=SCALES):
    sparse, shape, size, intercept = MODELS[name]
    law = ref.prior(4, gamma, shape, size, sparse, SLOTS)
    return ref.joint(TABLES[table], law, sparse, *scales, (0, INTERCEPT_SD) if intercept else None)


def posterior_of(name, table="whole", gamma=GAMMA, most_effects=12):
    (sparse, shape, size, intercept), x = MODELS[name], TABLES[table]
    data = Data(np.nan_to_num(x), np.isnan(x), np.isnan(x).any(1), intercept, INTERCEPT_SD)
    process = process_of(sparse, gamma, shape, size, most_effects)
    return Posterior(data, new_structure(4, SLOTS, process.n_blank), process, SCALES)


def put(posterior, state, slots=range(SLOTS)):
    for slot, labels in zip(slots, [*state, *[(0,) * 4] * SLOTS], strict=False):
        set_feature(posterior.structure, slot, np.array(labels, np.int32))


def state_in(posterior):
    return ref.state_of(posterior.structure.z.T, not posterior.process.n_blank)


def assert_states(states, exact):
    """Check the states, and coarser summaries that show a small bias shared by many states."""
    assert_frequencies(states, exact)
    for summary in (len, lambda s: sum(map(max, s)), lambda s: sum(map(sum, s))):
        law = np.bincount(list(map(summary, exact)), list(exact.values()))
        assert_frequencies(list(map(summary, states)), dict(enumerate(law)))


def repeated(name, times=5):
    binary = name in binary_moves.MOVES
    names = binary_moves.MOVES if binary else restaurants.MOVES
    kernel = binary_moves.restructure_features if binary else restructure_restaurants
    chosen = np.full(times, names.index(name))
    return lambda rng, posterior: kernel(rng, posterior, TALLY, chosen)


def restructured(rng, posterior):
    """Make one proposal of each move on whole features."""
    binary = posterior.process.n_blank
    kernel = binary_moves.restructure_features if binary else restructure_restaurants
    kernel(rng, posterior, TALLY, np.arange(len((binary_moves if binary else restaurants).MOVES)))
