import collections
import itertools

import mpmath
import numpy as np
import pytest
from reference.compare import assert_frequencies
from reference.partitions import all_partitions, canonical, seating_probability

from bnp_models import processes as p

SETTINGS = [(1.0, 0.0), (0.5, 0.3), (-0.4, 0.6), (1e3, 0.99), (1e-3, 0.0)]


def random_case(seed):
    rng = np.random.default_rng(seed)
    d = rng.uniform(0, 0.95)
    return rng, rng.exponential(2) - d, d


@pytest.mark.parametrize(("c", "d"), SETTINGS)
def test_the_laws_match_enumeration(c, d):
    law = {z: seating_probability(z, c, d) for z in all_partitions(6)}
    ours = [np.exp(p.log_eppf(np.bincount(z), c, d)) for z in law]
    np.testing.assert_allclose(ours, list(law.values()), rtol=1e-10)
    assert sum(ours) == pytest.approx(1)
    pmf = np.bincount([max(z) + 1 for z in law], list(law.values()))
    np.testing.assert_allclose(p.table_count_pmf(6, c, d), pmf, rtol=1e-10)
    assert p.expected_tables(6, c, d) == pytest.approx(pmf @ np.arange(7))


@pytest.mark.parametrize("seed", range(10))
def test_the_eppf_is_exchangeable_and_consistent(seed):
    rng, c, d = random_case(seed)
    z = p.simulate_crp(30, c, d, random_seed=rng)
    sizes, log_p = np.bincount(z), p.log_eppf(np.bincount(z), c, d)
    assert np.log(seating_probability(canonical(rng.permutation(z)), c, d)) == pytest.approx(log_p)
    following = [*(sizes + np.eye(len(sizes), dtype=int)), [*sizes, 1]]
    assert sum(np.exp(p.log_eppf(s, c, d) - log_p) for s in following) == pytest.approx(1)


@pytest.mark.parametrize("method", ["seating", "sticks", "paintbox"])
def test_every_construction_gives_the_crp(method):
    rng = np.random.default_rng(1)

    def draw():
        if method != "paintbox":
            return p.simulate_crp(4, 0.5, 0.3, method=method, random_seed=rng)
        sticks = p.stick_breaking(300, 0.5, 0.3, random_seed=rng)
        return p.KingmanPaintbox(sticks).simulate(4, random_seed=rng)

    law = {z: seating_probability(z, 0.5, 0.3) for z in all_partitions(4)}
    assert_frequencies([tuple(draw()) for _ in range(15_000)], law)


@pytest.mark.parametrize("lengths", [[0.5, 0.2, 0.1], [0.6, 0.4], [], [0.0, 0.3]])
def test_kingmans_paintbox_with_dust(lengths):
    box, law, dust = p.KingmanPaintbox(lengths), collections.Counter(), len(lengths)
    for places in itertools.product(range(dust + 1), repeat=4):
        z = canonical([dust + i if k == dust else k for i, k in enumerate(places)])
        law[z] += np.prod([[*lengths, 1 - sum(lengths)][k] for k in places])
    for z in all_partitions(4):
        assert np.exp(box.log_eppf(np.bincount(z))) == pytest.approx(law[z], abs=1e-14)
    rng = np.random.default_rng(2)
    assert_frequencies([tuple(box.simulate(4, random_seed=rng)) for _ in range(9000)], law)


@pytest.mark.parametrize(("n", "target", "d"), [(100, 5, 0), (100, 1.5, 0.5), (10**6, 9e5, 0.2)])
def test_the_concentration_for_a_number_of_clusters(n, target, d):
    assert p.expected_tables(n, p.concentration_for(n, target, d), d) == pytest.approx(target)


def test_a_million_customers():
    n, rising = 10**6, mpmath.rf
    with mpmath.workdps(40):
        c, d = mpmath.mpf(2), mpmath.mpf(0.1)
        mean = c / d * (rising(c + d, n) / rising(c, n) - 1)
        halves = mpmath.log((c + d) * rising(1 - d, n // 2 - 1) ** 2 / rising(c + 1, n - 1))
    pmf = p.table_count_pmf(n, 2, 0.1)
    assert pmf.sum() == pytest.approx(1, abs=1e-9)
    assert pmf @ np.arange(n + 1) == pytest.approx(float(mean), rel=1e-9)
    assert p.expected_tables(n, 2, 0.1) == pytest.approx(float(mean), rel=1e-12)
    assert p.log_eppf([n // 2] * 2, 2, 0.1) == pytest.approx(float(halves), rel=1e-12)
    assert p.log_eppf([1, 1, 1], 1e15) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: p.log_eppf([2, 0], 1), "sizes must be whole"),
        (lambda: p.log_eppf([], 1), "sizes must be a list"),
        (lambda: p.log_eppf([2], -0.5, 0.2), "concentration"),
        (lambda: p.simulate_crp(2.5, 1), "n must be a whole number"),
        (lambda: p.simulate_crp(3, 1, method="magic"), "method must be one of"),
        (lambda: p.concentration_for(10, 10), "strictly between 1 and n"),
        (lambda: p.KingmanPaintbox([0.7, 0.7]), "at most 1"),
    ],
)
def test_parameters_out_of_range(call, message):
    with pytest.raises(ValueError, match=message):
        call()
