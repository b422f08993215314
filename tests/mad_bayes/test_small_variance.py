"""As the noise variance falls, the MAP state becomes the minimiser of the MAD-Bayes objective."""

import itertools

import numpy as np
import pytest
from cases import likelihood_of
from reference.mad_bayes import residual_squares, within_squares
from reference.partitions import all_partitions, canonical
from scipy.special import gammaln
from sklearn.cluster import KMeans
from weights import process_of

import bnp_models as bnp
from bnp_models.models.linear.design import Data, Scales
from bnp_models.models.linear.joint import Posterior, log_joint
from bnp_models.moves import blocks
from bnp_models.moves.features.state import new_structure, set_feature

X = np.array([[0.0, 0.1], [0.5, -0.2], [1.9, 0.3], [2.4, 1.0], [2.2, 2.9], [4.0, 3.1]])
VARIANCES = [10, 1, 0.1, 0.01, 0.002]


def check_limit(states, objective, log_posterior):
    """Return the least objective, and check that the MAP state moves there from elsewhere."""
    values = np.array([objective(state) for state in states])
    gaps = []
    for variance in VARIANCES:
        scores = np.array([log_posterior(state, variance) for state in states])
        gaps.append(values[scores.argmax()] - values.min())
    assert gaps[0] > 0.1
    assert gaps[-2:] == pytest.approx([0, 0], abs=1e-9)
    # The scaled log posterior itself tends to the objective.
    np.testing.assert_allclose(
        -2 * variance * (scores - scores.max()), values - values.min(), atol=0.3
    )
    return values.min()


def log_clusters(z, variance):
    likelihood, _ = likelihood_of(X, bnp.NormalKnownVariance(2, 2, variance**0.5))
    stats = np.zeros((max(z) + 1, likelihood.n_stats))
    blocks.add_rows(likelihood.blocks, np.arange(len(z)), np.array(z), stats)
    return sum(blocks.log_marginal(likelihood.blocks, cluster) for cluster in stats)


def test_the_finite_mixture_gives_k_means():
    states = [z for z in all_partitions(6) if max(z) < 3]

    def log_posterior(z, variance):  # Dirichlet(1, 1, 1) weights, summed over labellings.
        return gammaln(np.bincount(z) + 1).sum() - gammaln(3 - max(z)) + log_clusters(z, variance)

    least = check_limit(states, lambda z: within_squares(X, z), log_posterior)
    assert KMeans(3, n_init=10, random_state=0).fit(X).inertia_ == pytest.approx(least)


def test_the_dp_mixture_gives_dp_means():
    def log_posterior(z, variance):
        return bnp.log_eppf(np.bincount(z), np.exp(-1.2 / (2 * variance))) + log_clusters(
            z, variance
        )

    least = check_limit(
        all_partitions(6), lambda z: within_squares(X, z) + 1.2 * (max(z) + 1), log_posterior
    )
    fit = bnp.DPMeans(1.2, random_state=0).fit(X)
    assert fit.objective_ == pytest.approx(least)
    assert canonical(fit.labels_) == (0, 0, 1, 1, 2, 3)


def test_the_ibp_gives_bp_means():
    x, columns = X[2:], list(itertools.product((0, 1), repeat=4))[1:]
    states = [s for k in range(4) for s in itertools.combinations(columns, k)]
    data = Data(x, np.zeros(x.shape, bool), np.zeros(4, bool), False, 1.0)

    def log_posterior(state, variance):
        structure, process = (
            new_structure(4, 3, 1),
            process_of(False, np.exp(-1.2 / (2 * variance)), 1.0, np.inf, 3),
        )
        for slot, column in enumerate(state):
            set_feature(structure, slot, np.array(column, np.int32))
        return log_joint(Posterior(data, structure, process, Scales(variance**0.5, 2.0)))

    least = check_limit(
        states, lambda s: residual_squares(x, np.array(s).T) + 1.2 * len(s), log_posterior
    )
    assert bnp.BPMeans(1.2, random_state=0).fit(x).objective_ == pytest.approx(least)
