"""The chain by blocks, against enumeration."""

import numpy as np
import pytest
from cases import CASES
from reference import mixtures as ref
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import canonical

import bnp_models as bnp
from bnp_models.models.large import chain as by_blocks
from bnp_models.models.large import tuning
from bnp_models.models.large.reading import read
from bnp_models.models.large.source import Source


def chain_of(x, base, concentration, keeps=True):
    rng, source = np.random.default_rng(0), Source(x, 1)
    source._cut([3, 1], source.names)
    layout, sample, bases = read(rng, source, 4, base, "real", [])
    chain, _ = tuning.start(rng, source, layout, sample, bases, concentration, 4)
    chain.kept = {} if keeps else None
    return chain


def visit(chain, n):
    """Every cluster of so few rows reports them, so the labels can be told."""
    for _ in range(n):
        draw, z = chain.step(), np.empty(4, int)
        for k, rows in draw.totals.members.items():
            z[rows] = k
        yield canonical(z), draw


@pytest.mark.parametrize("name", ["full, missing cells", "known variance"])
def test_it_matches_enumeration(name):
    case = CASES[name]
    paths = [z for z, _ in visit(chain_of(case.x, case.base, 1.5), 9000)]
    assert_frequencies(paths, normalise(ref.joint(case.x, case.reference(), 1.5, 0)), 0.02)


def test_a_wrong_weight_is_caught(monkeypatch):
    """Light clusters that lose their rows, and are never offered, make too few."""
    case, offer = CASES["known variance"], by_blocks.Chain._offer
    monkeypatch.setattr(by_blocks.Chain, "_offer", lambda *a: offer(*a)._replace(pinned={}))
    paths = [z for z, _ in visit(chain_of(case.x, case.base, 1.5), 6000)]
    with pytest.raises(AssertionError, match="!="):
        assert_frequencies(paths, normalise(ref.joint(case.x, case.reference(), 1.5, 0)), 0.02)


@pytest.mark.thorough
def test_blocks_that_keep_nothing_learn_the_concentration_exactly():
    case, grid = CASES["known variance"], np.linspace(0.005, 20, 2000)
    joint = ref.joint(case.x, case.reference(), grid, 0)
    drawn = list(visit(chain_of(case.x, case.base, None, keeps=False), 9000))
    exact = {z: p @ np.exp(-grid) for z, p in joint.items()}
    assert_frequencies([z for z, _ in drawn], normalise(exact), 0.025)
    mean = np.average(grid, weights=sum(joint.values()) * np.exp(-grid))
    assert_mean([draw.concentration for _, draw in drawn], mean, 0.05)


@pytest.mark.thorough
def test_the_default_family_matches_the_ordinary_sampler_on_rounded_cells():
    """That sampler is tested against enumeration, with rows' weights and latent values."""
    x = np.array([[0.0, 1], [1, 1], [3, 4], [4, 3]])
    base = bnp.PooledStudentT(kappa=0.3, pooling=3.0, df=4.0, covariance=0.5, bend=1.0)
    model = bnp.dp_mixture(x, concentration=1.5, base=base, types="real", missing=[])
    options = {"chains": 1, "quiet": True, "compute_convergence_checks": False}
    z = bnp.sample(model, draws=60_000, tune=100, random_seed=1, **options).posterior["z"].values[0]
    counts = [len(draw.names) for _, draw in visit(chain_of(x, base, 1.5), 9000)]
    assert_mean(counts, np.mean([len(set(each)) for each in z]), 0.03)
