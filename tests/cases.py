"""Four rows for every family, with the brute-force marginal likelihood that goes with them."""

import collections
import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from reference import mixtures as ref
from reference import pooled
from reference.compare import assert_frequencies
from reference.views import partition_of

import bnp_models as bnp
from bnp_models.families.likelihood import Likelihood
from bnp_models.models.mixture.bases import read_with_bases
from bnp_models.moves.hyperpriors import typical

NAN = np.nan
X4 = np.array([[-1, 0.5], [-0.6, 0.9], [0.7, -0.2], [0.9, -1.2]])
X3 = np.array([[-1, 0.5], [0.1, 0.7], [0.9, -1.2]])
GAPS = np.array([[-1, NAN], [-0.6, 0.9], [NAN, -0.2], [0.9, -1.2]])
GAPS_3D = np.array([[-1, NAN, 2], [-0.6, 0.9, 1], [NAN, -0.7, NAN], [0.9, -1.2, -1]])
SCALE_3D = np.array([[1, -0.4, 0.2], [-0.4, 0.8, 0.3], [0.2, 0.3, 1.5]])
COUNTS = np.array([[0, 3], [1, NAN], [7, 2], [4, 9]])
NEAL = np.array([-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78])


class Case(NamedTuple):
    x: np.ndarray
    base: Any
    marginal: Any  # Takes the base's fields as keywords.
    learned: tuple[str, float, float] | None = None  # A field, its default's median and sigma.

    def reference(self, **changes):
        return self.marginal(**dataclasses.asdict(self.base) | changes)


def _columns(marginal):
    return lambda **hypers: ref.by_column(marginal(**hypers))


CASES = {
    "full": Case(
        X4, bnp.NormalInverseWishart(0, 0.5, 4, 1), ref.inverse_wishart, ("kappa", 0.1, 1.5)
    ),
    "full, missing cells": Case(
        GAPS_3D,
        bnp.NormalInverseWishart([0.2, 0, -0.3], 0.5, 4.5, SCALE_3D),
        ref.inverse_wishart_with_missing,
    ),
    "diagonal": Case(
        GAPS,
        bnp.NormalInverseGamma(0.2, 0.5, 2, 0.4),
        _columns(ref.inverse_gamma),
        ("scale", 0.1 * np.nanvar(GAPS[:, 0]), 1.5),
    ),
    "known variance": Case(
        GAPS,
        bnp.NormalKnownVariance(0.2, 1.3, 0.6),
        _columns(ref.known_variance),
        ("noise_sd", 0.3 * np.nanstd(GAPS[:, 0]), 1.0),
    ),
    "binary": Case(
        np.array([[0, 1, 1], [0, NAN, 1], [1, 0, 0], [1, 1, 0]]),
        bnp.BetaBernoulli(0.4, 0.7),
        _columns(lambda a, b: ref.polya([b, a])),
        ("a", 1.0, 1.0),
    ),
    "categorical": Case(
        np.array([[0, 2], [0, 1], [1, NAN], [2, 0]]),
        bnp.DirichletCategorical(0.3),
        _columns(lambda concentration: ref.polya([concentration] * 3)),
        ("concentration", 1.0, 1.0),
    ),
    "ordinal": Case(
        np.array([[0, 2], [0, 1], [1, NAN], [2, 0]]),
        bnp.OrderedDirichlet(4, 1.3, [1, 3, 2] * 2),
        _columns(pooled.ordinal),
        ("concentration", 10.0, 1.0),
    ),
    "poisson": Case(
        COUNTS, bnp.GammaPoisson(1.5, 0.4), _columns(ref.poisson), ("rate", 1 / 3, 1.0)
    ),
    "negative binomial": Case(
        COUNTS,
        bnp.BetaNegativeBinomial(2, 0.4, 2.5),
        _columns(ref.negative_binomial),
        ("dispersion", 5.0, 1.5),
    ),
}
WITH_LEARNED = [name for name, case in CASES.items() if case.learned]


@functools.cache
def exact_joint(name, c, d, most=None):
    return ref.joint(CASES[name].x, CASES[name].reference(), c, d, most)


def learned_case(name):
    """Return data, and a base that leaves exactly one number to its default prior."""
    case = CASES[name]
    x = case.x if case.base.joint else case.x[:, :1]
    one_column = {"shares": case.base.shares[:3]} if name == "ordinal" else {}
    return x, dataclasses.replace(case.base, **{case.learned[0]: None}, **one_column)


def likelihood_of(x, base, types=None):
    """Return the kernels' view of a table, and the default priors that `base` leaves open."""
    table, bases = read_with_bases(x, types, base)
    likelihood, priors = Likelihood([b.group for b in bases], table.values), {}
    for group, hypers, _ in bases:
        for name, value in hypers.items():
            if isinstance(value, tuple):
                priors[group.hyper_name(name)], value = value, typical(value)
            likelihood.set(group.hyper_name(name), value)
    likelihood.renew_cells()
    return likelihood, priors


def quick(model, draws=200, tune=100, chains=2, random_seed=1, **options):
    """Sample in this process, with no output and no convergence checks."""
    options = {"cores": 1, "quiet": True, "compute_convergence_checks": False} | options
    return bnp.sample(
        model, draws=draws, tune=tune, chains=chains, random_seed=random_seed, **options
    )


# Three columns of different types, for views.
MIXED = np.array([[-1, 0, 0], [-0.6, 0, NAN], [0.7, 1, 7], [0.9, 1, 4]])
MIXED_TYPES = {"x0": "real", "x1": "binary", "x2": "count"}
MIXED_BASES = [
    bnp.NormalInverseGamma(0.2, 0.5, 2, 0.4),
    bnp.BetaBernoulli(0.4, 0.7),
    bnp.GammaPoisson(1.5, 0.4),
]
MIXED_MARGINALS = ref.inverse_gamma(0.2, 0.5, 2, 0.4), ref.polya([0.7, 0.4]), ref.poisson(1.5, 0.4)


def assert_views(states, exact):
    """Check the states, and coarser summaries that show a small bias shared by many states."""
    assert_frequencies(states, exact)
    for summary in (
        lambda state: tuple(columns for columns, _ in state),
        lambda state: tuple(sorted(max(z) for _, z in state)),
        lambda state: partition_of(state, 0, 4),
    ):
        law = collections.Counter()
        for state, p in exact.items():
            law[summary(state)] += p
        assert_frequencies(list(map(summary, states)), law)


def plain_sample(model, draws=5000, whole=False, **options):
    """Run pm.sample. Return each variable's draws, after the result itself if `whole` is set."""
    options |= {"quiet": True, "compute_convergence_checks": False, "random_seed": 5}
    idata = pm.sample(draws, tune=200, chains=2, cores=1, model=model, **options)
    flat = {k: v.values.reshape(-1, *v.shape[2:]) for k, v in idata.posterior.data_vars.items()}
    return (idata, flat) if whole else flat
