"""The moves on features under priors at the ends of their range, against enumeration."""

import math

import numpy as np
import pytest
from cases import X3
from linear_cases import INTERCEPT_SD, SCALES, restructured, state_in
from reference import features, networks
from reference.compare import assert_frequencies, normalise
from weights import process_of

from bnp_models.models.linear.design import Data
from bnp_models.models.linear.joint import Posterior
from bnp_models.models.linear.rows import Moves, sweep_rows
from bnp_models.models.network.nodes import sweep_nodes
from bnp_models.models.network.parameters import update_weights
from bnp_models.models.network.restaurant_moves import restructure
from bnp_models.models.network.sampler import MOVES, ROUND
from bnp_models.models.network.state import Network, as_signs, information_in, new_weights
from bnp_models.moves.features.state import new_structure
from bnp_models.moves.tally import new_tally

# Gamma, discount and M.
EXTREMES = [(1e-3, 0.0, 1e15), (1e3, 0.3, 1), (0.02, 0.99, 1e15), (1.0, 0.0, 1)]
LINKS, WEIGHT_SD, MOST_TABLES, DRAWS = networks.DIRECTED[:3, :3], 2.0, 6, 9000


def linear(rng, structure, process, law):
    sparse, missing = not process.n_blank, np.zeros(X3.shape, bool)
    data = Data(X3.copy(), missing, missing.any(1), sparse, INTERCEPT_SD)
    posterior, states = Posterior(data, structure, process, SCALES), []
    for _ in range(DRAWS):
        sweep_rows(rng, *posterior, Moves())
        restructured(rng, posterior)
        states.append(state_in(posterior))
    return states, features.joint(X3, law, sparse, *SCALES, (0, INTERCEPT_SD) if sparse else None)


def network(rng, structure, process, law):
    weights, tally = new_weights(3, len(structure.z), MOST_TABLES), new_tally(len(MOVES))
    # No sociabilities: the tests of each move have them.
    state, signs = (structure, weights, np.zeros(1), np.zeros((2, 3))), as_signs(LINKS, True)
    given = process, WEIGHT_SD, 0.0, *networks.BIAS, 0.0
    net, states = Network(signs, information_in(signs), *state, *given), []
    for _ in range(DRAWS * (4 if process.discount_base > 0.9 else 1)):  # It mixes slowly there.
        sweep_nodes(rng, net, True, True, True, tally[-1])
        restructure(rng, net, tally, ROUND)
        update_weights(rng, net)
        states.append(features.state_of(structure.z.T, True))
    return states, networks.joint(LINKS, True, law, WEIGHT_SD, 0.0)


def compare(name, gamma, discount, size, error=1.0):
    sparse, slots = name != "ibp", int(min(size, 2))
    shape = discount if sparse else 1.0
    # Enumeration would lose its precision at 1e15, where the limit is as good.
    law = features.prior(3, gamma, shape, math.inf if size > 1e9 else size, sparse, slots)
    process = process_of(sparse, error * gamma, shape, size, MOST_TABLES, 3)
    rng, structure = np.random.default_rng(1), new_structure(3, slots, process.n_blank)
    states, joint = (network if name == "network" else linear)(rng, structure, process, law)
    assert_frequencies(states, normalise(joint), 0.02)


@pytest.mark.parametrize(("gamma", "discount", "size"), EXTREMES)
@pytest.mark.parametrize("name", ["ibp", "product", "network"])
def test_a_chain_matches_enumeration(name, gamma, discount, size):
    compare(name, gamma, discount, size)


@pytest.mark.parametrize("name", ["ibp", "product", "network"])
def test_a_wrong_gamma_is_caught(name):
    with pytest.raises(AssertionError, match="!="):
        compare(name, *EXTREMES[3], error=1.5)
