import collections
import itertools
import math

import numpy as np
import pytest
from reference import features as ref
from reference.compare import assert_frequencies, assert_mean
from scipy import stats

from bnp_models import processes as p

INF = math.inf


def matrix(state, n):
    return np.array(state, int).reshape(-1, n).T


@pytest.mark.parametrize("K", [1, 3, 50, INF])
def test_both_forms_of_the_efpf(K):
    law, counts = ref.prior(3, 0.6, 1.7, K, False, most=4), p.feature_count(3, 0.6, 1.7, K)
    ours = [np.exp(p.log_left_ordered(matrix(state, 3), 0.6, 1.7, K)) for state in law]
    np.testing.assert_allclose(ours, list(law.values()), rtol=1e-9)
    sizes = [sum(column) for column in itertools.product((0, 1), repeat=3)][1:]
    for k in range(4):  # The ordered form sums over ordered lists.
        lists = itertools.product(sizes, repeat=k)
        total = sum(np.exp(p.log_efpf(each, 3, 0.6, 1.7, K)) for each in lists)
        assert total == pytest.approx(counts.pmf(k))


def test_the_finite_approximation_tends_to_the_ibp():
    errors = [
        abs(p.log_efpf([3, 1], 5, 2, 0.7, K) - p.log_efpf([3, 1], 5, 2, 0.7)) for K in (1e3, 1e6)
    ]
    assert errors[0] / errors[1] == pytest.approx(1e3, rel=0.02)
    assert p.log_efpf([3, 1], 5, 2, 0.7, 1e15) == pytest.approx(
        p.log_efpf([3, 1], 5, 2, 0.7), 1e-13
    )


@pytest.mark.parametrize("K", [4, INF])
@pytest.mark.parametrize("method", ["buffet", "frequencies"])
def test_every_construction_gives_the_law(method, K):
    rng = np.random.default_rng(3)
    draws = (p.simulate_ibp(3, 0.6, 1.7, K, method=method, random_seed=rng) for _ in range(15_000))
    states = [ref.state_of(z, False) for z in draws]
    assert_frequencies(*ref.pooled(states, ref.prior(3, 0.6, 1.7, K, False, 4), 4))


def test_beta_frequencies_add_up_to_gamma():
    rng = np.random.default_rng(4)
    for rounds, mean in ((3, 2 * 3 / 3.5), (10**15, 2)):
        sums = [
            p.beta_frequencies(2, 0.5, rounds=rounds, random_seed=rng).sum() for _ in range(6000)
        ]
        assert_mean(sums, mean, 0.03)


@pytest.mark.parametrize("seed", range(6))
def test_the_efpf_is_exchangeable_and_consistent(seed):
    rng = np.random.default_rng(seed)
    gamma, theta, K = rng.uniform(0.3, 1), rng.exponential(2), [INF, 9][seed % 2]
    z = p.simulate_ibp(4, gamma, theta, K, random_seed=rng)
    log_p = p.log_left_ordered(z, gamma, theta, K)
    assert p.log_left_ordered(rng.permutation(z), gamma, theta, K) == pytest.approx(log_p)
    following = {
        ref.state_of(np.vstack([np.pad(z, [(0, 0), (0, new)]), [*old, *[1] * new]]), False)
        for old in itertools.product((0, 1), repeat=z.shape[1])
        for new in range(14)
    }
    logs = [p.log_left_ordered(matrix(state, 5), gamma, theta, K) for state in following]
    assert np.exp(np.array(logs) - log_p).sum() == pytest.approx(1)


def test_left_order():
    assert p.left_order([[0, 0, 1, 1], [1, 0, 0, 1]]).tolist() == [[1, 1, 0], [1, 0, 1]]


def ordered_law(box, n):
    """Drop n points in every way, then put the non-empty features in every order."""
    law = collections.Counter()
    for pieces in itertools.product(range(len(box.lengths)), repeat=n):
        columns = [tuple(column) for column in box.patterns[list(pieces)].T if column.any()]
        for order in itertools.permutations(columns):
            law[order] += box.lengths[list(pieces)].prod() / math.factorial(len(columns))
    return law


def test_a_frequency_model_its_paintbox_and_its_efpf_agree():
    q, rng = [0.7, 0.2, 0.5], np.random.default_rng(5)
    box = p.FeaturePaintbox.from_frequencies(q)
    law = ordered_law(box, 3)
    np.testing.assert_allclose(box.frequencies, q)
    for state, exact in law.items():
        z = matrix(state, 3)
        assert np.exp(p.log_frequency_efpf(z.sum(0), 3, q)) == pytest.approx(exact)
        assert np.exp(box.log_probability(z)) == pytest.approx(exact)
    draws = (p.simulate_frequency_model(2, q, random_seed=rng) for _ in range(15_000))
    assert_frequencies([tuple(map(tuple, z.T)) for z in draws], ordered_law(box, 2))


def test_a_paintbox_from_intervals():
    box = p.FeaturePaintbox.from_intervals([[(0, 0.5)], [(0.3, 0.6), (0.9, 1)]])
    rows = map(tuple, box.simulate(9000, random_seed=6))
    assert_frequencies(list(rows), {(1, 0): 0.3, (1, 1): 0.2, (0, 1): 0.2, (0, 0): 0.3})


@pytest.mark.parametrize(
    "box",
    [
        p.FeaturePaintbox.two_features(0.2, 0.3, 0.2, 0.3),
        p.FeaturePaintbox.from_frequencies([1, 0, 0.3, 0.3]),
        p.FeaturePaintbox([[1], [0]], [0.4, 0.6]),
    ],
)
def test_independent_features_have_an_efpf(box):
    assert p.has_efpf(box) == (True, None)


def random_box(seed):
    rng = np.random.default_rng(seed)
    return p.FeaturePaintbox(rng.integers(2, size=(6, 3)), rng.dirichlet(np.ones(6)))


@pytest.mark.parametrize(
    "box",
    [
        p.FeaturePaintbox.two_features(0.1, 0.2, 0.3, 0.4),
        p.FeaturePaintbox([[1, 1], [0, 0]], [0.5, 0.5]),
        p.FeaturePaintbox(np.eye(3), [1 / 3] * 3),
        p.FeaturePaintbox([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]], [0.25] * 4),  # Parity.
        *map(random_box, range(8)),
    ],
)
def test_dependent_features_come_with_a_witness(box):
    verdict = p.has_efpf(box)
    assert not verdict
    first, second, *claimed = verdict.witness
    assert list(first.sum(0)) == list(second.sum(0))
    law = ordered_law(box, len(first))
    exact = [law[tuple(map(tuple, z.T))] for z in (first, second)]
    assert claimed == pytest.approx(exact)
    assert exact[0] != pytest.approx(exact[1])


def test_a_million_rows():
    n = 10**6
    mean = np.sum(2 * 1.5 / (1.5 + np.arange(n)))
    assert p.feature_count(n, 2, 1.5).mean() == pytest.approx(mean, rel=1e-12)
    exact = math.log(3) - mean + math.lgamma(7) - np.log(n - 7 + 1.5 + np.arange(7)).sum()
    assert p.log_efpf([7], n, 2, 1.5) == pytest.approx(exact, rel=1e-9)
    count = p.simulate_ibp(n, 2, 1.5, random_seed=1).shape[1]
    assert stats.poisson(mean).ppf(1e-5) < count < stats.poisson(mean).isf(1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: p.log_efpf([5], 4, 1), "from 1 to n = 4"),
        (lambda: p.log_efpf([1], 4, 0), "gamma must be positive"),
        (lambda: p.simulate_ibp(4, 1, theta=-1), "theta must be positive"),
        (lambda: p.simulate_ibp(4, 1, K=2.5), "K .* must be a whole number"),
        (lambda: p.left_order([[2]]), "0 and 1"),
        (lambda: p.FeaturePaintbox.two_features(0.5, 0.5, 0.5, 0.5), "sum to 1"),
    ],
)
def test_parameters_out_of_range(call, message):
    with pytest.raises(ValueError, match=message):
        call()
