"""The two concentrations of a hierarchical Dirichlet process, against quadrature."""

import functools

import numpy as np
import pytest
from reference import groups as ref
from reference import mixtures
from reference.compare import assert_mean

from bnp_models.moves.hyperpriors import GammaPrior, encode
from bnp_models.moves.partitions.franchise import Franchise

# The groups' rows are not adjacent, one group is empty, and one has a single row.
GROUPS, Z = (0, 1, 0, 0, 1, 3, 0), (0, 0, 0, 1, 0, 2, 0)
FIXED = {"concentration": 1.7, "group_concentration": 0.8}
PRIORS = {"concentration": GammaPrior(1.0, 1.0), "group_concentration": GammaPrior(1.5, 0.5)}


@functools.cache
def posterior(learned):
    """Return each pair of log concentrations on a grid, and its probability given the labels."""
    grids = [
        mixtures.gamma_grid(*PRIORS[key], 31) if key in learned else [(value, 1.0)]
        for key, value in FIXED.items()
    ]
    top, own, weights = np.transpose([(g, c, u * v) for g, u in grids[0] for c, v in grids[1]])
    weights = weights * ref.probability(Z, GROUPS, top, own)
    return np.log([top, own]).T, weights / weights.sum()


def compare(learned, priors=PRIORS):
    """With the labels held, draw the weights, the tables and the concentrations in turn."""
    rng, z, values, drawn = np.random.default_rng(1), np.array(Z), dict(FIXED), []
    franchise, encoded = Franchise(np.array(GROUPS), 4), {k: encode(priors[k])[0] for k in learned}
    franchise.load(franchise.tables, z)
    for _ in range(12_000):
        franchise.draw_shares(rng, *values.values())
        franchise.seat(rng, z)
        values |= franchise.learn(rng, values, encoded)
        drawn.append(list(values.values()))
    logs, p = posterior(learned)
    gaps, exact = np.log(drawn) - p @ logs, logs - p @ logs
    assert_mean(gaps, 0.0, 0.015)
    assert_mean(gaps[:, :, None] * gaps[:, None], exact.T * p @ exact, 0.025)


@pytest.mark.parametrize("learned", [*zip(FIXED), tuple(FIXED)], ids=" and ".join)
def test_concentrations_match_quadrature(learned):
    compare(learned)


@pytest.mark.parametrize("key", FIXED)
def test_a_wrong_count_of_tables_is_caught(key):
    """Adding to a prior's shape multiplies the density as adding to that count does."""
    wrong = PRIORS[key]._replace(shape=PRIORS[key].shape + 0.3)
    with pytest.raises(AssertionError, match="!="):
        compare((key,), PRIORS | {key: wrong})
