"""Counts so large that differences of lgamma cancel, against mpmath."""

import mpmath as mp
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from cases import likelihood_of

import bnp_models as bnp
from bnp_models.families.likelihood import Likelihood
from bnp_models.models.mixture.bases import read_with_bases
from bnp_models.models.mixture.seating import NEW_ROW, restaurant_of, seat_rows
from bnp_models.moves import blocks as table
from bnp_models.moves.partitions.urn import Urn

POISSON, BINOMIAL = bnp.GammaPoisson(1.5, 1e-13), bnp.BetaNegativeBinomial(1.5, 0.25, 2.5)
NEW = np.array([0, 3, 63, 64, 1e6, 1e11, 1e11 + 3e5, 1e13, 1e15, 2.0**53, 1e20, 1e99])


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(140):
        yield


def log_evidence(base, x):
    x, a, rate, lg = list(map(mp.mpf, x)), mp.mpf(base.shape), mp.mpf(base.rate), mp.loggamma
    n, total = len(x), sum(x)
    shared = lg(a + total) - lg(a) - sum(lg(count + 1) for count in x)
    if isinstance(base, bnp.GammaPoisson):
        return shared + a * mp.log(rate) - (a + total) * mp.log(rate + n)
    r = mp.mpf(base.dispersion)
    b = 1 + r * rate
    shared += sum(lg(count + r) - lg(r) for count in x)
    return shared + lg(b + r * n) - lg(a + total + b + r * n) - lg(b) + lg(a + b)


def exact_score(base, x, count):
    """With the rows `x` in one cluster, and a concentration of 1."""
    joins = log_evidence(base, [*x, count]) - log_evidence(base, x)
    return float(
        mp.log((len(x) * mp.exp(joins) + mp.exp(log_evidence(base, [count]))) / (len(x) + 1))
    )


@pytest.mark.parametrize(
    ("base", "x"),
    [
        (POISSON, [0, 2, 5]),
        (POISSON, [1e11, 1e11 + 4e5, 1e11 - 2e5]),
        (BINOMIAL, [0, 2, 5]),
        (BINOMIAL, [1e15, 3e15, 8e15, 2]),
        (bnp.BetaNegativeBinomial(0.01, 1e-13, 1e12), [1e11, 1e11 + 4e5, 1e11 - 2e5]),
    ],
)
def test_new_rows_and_rows_left_out_are_scored_exactly(base, x):
    cells, (only,) = read_with_bases(x, None, base)
    likelihood = Likelihood([only.group], cells.values, predicting=True)
    for name, value in only.hypers.items():
        likelihood.set(only.group.hyper_name(name), value)
    blocks = likelihood.blocks
    restaurant = restaurant_of(blocks, np.zeros(len(x), np.int64), Urn(0.0, np.ones(3)))
    ours = seat_rows(
        blocks, restaurant, NEW[None], np.full(len(NEW), NEW_ROW), np.zeros((2, len(NEW)))
    )[0]
    np.testing.assert_allclose(ours, [exact_score(base, x, count) for count in NEW], 1e-9)
    ours = seat_rows(blocks, restaurant, blocks.x, np.arange(len(x)), np.zeros((2, len(x))))[0]
    exact = [exact_score(base, x[:i] + x[i + 1 :], x[i]) for i in range(len(x))]
    np.testing.assert_allclose(ours, exact, 1e-9)


@pytest.mark.parametrize(
    ("base", "size", "error"),
    [(BINOMIAL, 1e6, 1e-9), (BINOMIAL, 2e15, 1e-9), (POISSON, 1e11, 0.02)],
)
def test_the_samplers_weights_are_accurate_up_to_the_limit(base, size, error):
    x, rows = size * np.array([1.0, 2, 3, 4]), np.arange(4)
    likelihood = likelihood_of(x, base)[0]
    blocks, stats, out = likelihood.blocks, np.zeros((1, 2)), np.empty(4)
    table.add_rows(blocks, rows, 0 * rows, stats)
    carrier = table.block_log_carrier(blocks, blocks.layout[0], rows)
    ours = table.log_marginal(blocks, stats[0]) + carrier
    assert ours == pytest.approx(float(log_evidence(base, x)), abs=error)
    if base is BINOMIAL:
        table.log_likelihood(blocks, np.array([size]), blocks.x, out)
        q = mp.mpf(size) / (mp.mpf(size) + 2.5)
        exact = [float(count * mp.log(q) + 2.5 * mp.log(1 - q)) for count in x]
        np.testing.assert_allclose(out, exact, 1e-12)


@pytest.mark.parametrize("factory", [bnp.dp_mixture, bnp.sparse_crp_views])
def test_counts_past_the_limits_are_refused_by_name(factory):
    frame = pd.DataFrame({"reads": [0, 2, 5e12, 7e12]})
    own = bnp.BetaNegativeBinomial(dispersion=pm.Exponential.dist(1))
    for base in (bnp.GammaPoisson(), bnp.BetaNegativeBinomial(dispersion=1e14), own):
        with pytest.raises(ValueError, match=r"'reads' has counts too large.*BetaNegativeBinomial"):
            factory(frame, base=base)
    assert bnp.column_types(frame)["type"].item() == "count"
    assert bnp.column_types(frame * 1e4)["type"].item() == "positive"
    with pytest.raises(ValueError, match=r"'reads' is a count.*2\*\*53.*'real'"):
        factory(frame * 1e4, types="count")
