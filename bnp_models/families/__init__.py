"""Conjugate families: what a cluster's rows look like, and the prior on its parameters."""

from bnp_models.families.beta_bernoulli import BetaBernoulli
from bnp_models.families.beta_negative_binomial import BetaNegativeBinomial
from bnp_models.families.dirichlet_categorical import DirichletCategorical
from bnp_models.families.gamma_poisson import GammaPoisson
from bnp_models.families.normal_inverse_gamma import NormalInverseGamma
from bnp_models.families.normal_inverse_wishart import NormalInverseWishart
from bnp_models.families.normal_known_variance import NormalKnownVariance
from bnp_models.families.ordered_dirichlet import OrderedDirichlet
from bnp_models.families.pooled.family import PooledStudentT
from bnp_models.families.pooled.scores import FactorScores as FactorScores  # Results name it.
from bnp_models.families.spikes import Spikes as Spikes  # Results look it up by name.

__all__ = [
    "BetaBernoulli",
    "BetaNegativeBinomial",
    "DirichletCategorical",
    "GammaPoisson",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "NormalKnownVariance",
    "OrderedDirichlet",
    "PooledStudentT",
]
