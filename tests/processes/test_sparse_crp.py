import itertools
import math
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from reference import features as ref
from reference.compare import assert_frequencies, assert_mean
from reference.partitions import all_partitions, canonical, seating_probability

from bnp_models import processes as p

INF = math.inf
MEANS = {
    0.1: [9.16826188864, 23.3083871969, 26.3920549514, 26.7700341736, 26.7704164033, 26.7704164033],
    0.4: [9.35907784585, 26.1032225319, 30.1740381278, 30.6832484224, 30.6837644892, 30.6837644892],
}


@pytest.mark.parametrize("d", MEANS)
def test_reference_means(d):
    sizes = 10, 100, 1000, 1e6, 1e15, INF
    for means in (
        [p.expected_restaurants(100, 5, d, M) for M in sizes],
        [p.restaurant_count(100, 5, d, M).pmf(range(200)) @ range(200) for M in sizes],
    ):
        np.testing.assert_allclose(means, MEANS[d], rtol=0, atol=1e-9)
    assert 5 * p.harmonic(99, d) == pytest.approx(MEANS[d][-1], abs=1e-9)


def test_reference_colours():
    assert p.expected_colours(10_000, 2, 0.4) == pytest.approx(36.57049, abs=1e-5)
    assert p.expected_colours(10_000, 100, 0.4) == pytest.approx(7.32714, abs=1e-5)


@pytest.mark.parametrize("n", [2, 200, 202, 10**6])
@pytest.mark.parametrize("M", [1, 1000, 10**15])
def test_the_count_against_high_precision(n, M):
    with mpmath.workdps(60):
        start = 1 - mpmath.mpf(0.99)
        p0 = mpmath.rf(start, n - 1) / mpmath.rf(start + mpmath.mpf(0.3) / M, n - 1)
        k = int(M * (1 - p0))
        pmf = mpmath.binomial(M, k) * (1 - p0) ** k * p0 ** (M - k)
        mean, harmonic = M * (1 - p0), mpmath.digamma(start + n) - mpmath.digamma(start)
    assert p.expected_restaurants(n, 0.3, 0.99, M) == pytest.approx(float(mean), rel=1e-13)
    assert p.restaurant_count(n, 0.3, 0.99, M).pmf(k) == pytest.approx(float(pmf), rel=1e-9)
    assert p.harmonic(n, 0.99) == pytest.approx(float(harmonic), rel=1e-13)


@pytest.mark.parametrize("d", [0.0, 0.3, 0.9])
def test_the_intensity_is_the_limit_of_the_eppf_and_sums_to_the_harmonic_number(d):
    partitions = all_partitions(6)[1:]
    f = np.exp([p.log_intensity(np.bincount(z), d) for z in partitions])
    assert f.sum() == pytest.approx(sum(1 / (i - d) for i in range(1, 6)))
    scaled = [1e7 * seating_probability(z, 1e-7 - d, d) for z in partitions]
    np.testing.assert_allclose(f, scaled, rtol=1e-5, atol=1e-6)


def matrix(state, n):
    return np.array(state, int).reshape(-1, n).T


def orderings(state):
    return len(set(itertools.permutations(state)))


@pytest.mark.parametrize("M", [1, 3, 40, INF])
def test_the_product_matches_enumeration(M):
    law = ref.prior(4, 0.7, 0.3, M, True, most=3)
    ours = [orderings(s) * np.exp(p.log_product(matrix(s, 4), 0.7, 0.3, M)) for s in law]
    np.testing.assert_allclose(ours, list(law.values()), rtol=1e-9)
    assert sum(ours) == pytest.approx(p.restaurant_count(4, 0.7, 0.3, M).cdf(3))


@pytest.mark.parametrize(
    ("method", "M"), [("seating", 3), ("urns", 3), ("urns", INF), ("urns", 1e15)]
)
def test_every_construction_gives_the_law(method, M):
    rng = np.random.default_rng(1)
    draws = (
        p.simulate_sparse_crps(4, 0.5, 0.3, M, method=method, random_seed=rng)
        for _ in range(20_000)
    )
    law = ref.prior(4, 0.5, 0.3, M if M < 1e9 else INF, True, 3)
    assert_frequencies(*ref.pooled([ref.state_of(z, True) for z in draws], law, 3))


def test_an_urns_colours():
    rng = np.random.default_rng(2)
    colours = [p.simulate_urn(500, 7, 0.4, random_seed=rng).max() + 1 for _ in range(12_000)]
    assert_mean(colours, p.expected_colours(500, 7, 0.4), 0.1)


@pytest.mark.parametrize("seed", range(8))
def test_the_product_is_exchangeable_and_consistent(seed):
    rng = np.random.default_rng(seed)
    model = rng.uniform(0.3, 1), rng.uniform(0, 0.6), [INF, 6][seed % 2]
    z = p.simulate_sparse_crps(5, *model, random_seed=rng)[:, :3]
    log_p, count = p.log_product(z, *model), z.shape[1]
    assert p.log_product(rng.permutation(z), *model) == pytest.approx(log_p)
    total = 0.0
    for old in itertools.product(*(range(k + 2) for k in z.max(0))):
        for new in range(14):  # The new restaurants may lie anywhere in the longer list.
            longer = np.vstack([np.pad(z, [(0, 0), (0, new)]), [*old, *[1] * new]])
            total += math.comb(count + new, new) * np.exp(p.log_product(longer, *model) - log_p)
    assert total == pytest.approx(1)


@pytest.mark.parametrize("seed", range(8))
def test_with_no_discount_the_product_is_an_ibp(seed):
    z = p.simulate_sparse_crps(12, 1.5, 0.0, random_seed=seed)
    assert z.max(initial=0) <= 1
    assert all(tuple(column) == canonical(column) for column in z.T)
    assert p.log_product(z, 1.5, 0.0) == pytest.approx(p.log_efpf(z[1:].sum(0), 11, 1.5, 1.0))


def test_the_mathematics_does_not_import_pymc():
    code = (
        "import sys, bnp_models as bnp; bnp.expected_restaurants(9, 1, 0); bnp.log_eppf([2], 1);"
        "assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: p.expected_restaurants(10, 1, 1.0), "discount must be"),
        (lambda: p.expected_restaurants(10, -1, 0.1), "gamma must be"),
        (lambda: p.expected_restaurants(0, 1, 0.1), "n must be"),
        (lambda: p.restaurant_count(10, 1, 0.1, 0), "M .* must be"),
        (lambda: p.log_intensity([4], 0.1), "at least 2"),
        (lambda: p.expected_colours(5, 6, 0.1), "at least 6"),
        (lambda: p.simulate_sparse_crps(5, 1, 0.1, method="seating"), "too many to seat"),
    ],
)
def test_parameters_out_of_range(call, message):
    with pytest.raises(ValueError, match=message):
        call()
