"""Tiny sequences, with their exact posteriors."""

import functools

import numpy as np
from reference import mixtures as ref
from reference import sequences

import bnp_models as bnp
from bnp_models.models.hmm.lags.family import LaggedStudent

NAN = np.nan
CHAIN = {"concentration": 2.0, "transition_concentration": 1.0, "stickiness": 3.0}
LOOSE = {"concentration": 1.3, "transition_concentration": 2.0, "stickiness": 0.7}
KNOWN, MARGINAL = bnp.NormalKnownVariance(0, 1, 0.5), ref.by_column(ref.known_variance(0, 1, 0.5))
Y4 = np.array([[-1], [-0.6], [0.7], [0.9]])
Y6 = np.array([[-1], [0.8], [NAN], [0.9], [-0.7], [-0.2]])
TWO = np.array([0, 0, 0, 0, 1, 1])  # The sequences of Y6.
LAGGED = np.array([[0.1, NAN], [0.5, -0.3], [NAN, NAN], [-0.9, NAN], [1.1, 0.6]])
AR = {
    "mean": np.array([0.1, -0.2]),
    "kappa": 0.8,
    "pooling": 2.0,
    "covariance": np.array([[0.3, 0.1], [0.1, 0.2]]),
    "spread": np.array([0.9, 1.2]),
    "shrinkage": 1.5,
}


def starts_of(codes):
    return np.diff(codes, prepend=-1) != 0


def exact(x, codes=None, chain=LOOSE, **more):
    starts = starts_of(np.zeros(len(x)) if codes is None else codes)
    return sequences.joint(x, starts, MARGINAL, *chain.values(), **more)


def plain_model(x=Y6, codes=TWO, chain=LOOSE, **more):
    return bnp.hdp_hmm(x, codes, base=KNOWN, types="real", **chain, **more)


def lagged_model(x, lags, df, codes=None, intervals=False):
    base = LaggedStudent(
        df=df,
        bend=1.0,
        **AR,
        start=AR["mean"],
        start_sd=AR["spread"],
        intervals=intervals,
        transform=False,
    )
    return bnp.hdp_hmm(x, codes, lags=lags, base=[base], types="real", **LOOSE)


def lagged_terms(low, lags, df, codes=None, high=None):
    starts = starts_of(np.zeros(len(low)) if codes is None else codes)
    high = low if high is None else high
    return sequences.lagged_terms(low, high, starts, LOOSE.values(), df, lags=lags, **AR)


def started(model, seed=0):
    """Return a model's sampler, after one draw."""
    step = bnp.Gibbs(model=model)
    step.setup_chain(np.random.default_rng(seed), 0, 1)
    step.step(model.initial_point())
    return getattr(step, "methods", [step])[0].sampler


@functools.cache
def fitted_plain(draws=3000):
    options = {"chains": 1, "tune": 50, "random_seed": 1, "quiet": True, "sweeps": 4}
    return bnp.sample(plain_model(), draws=draws, compute_convergence_checks=False, **options)
