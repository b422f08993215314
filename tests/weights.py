"""Priors over features as the moves see them."""

from bnp_models.priors.ibp import IBPRV
from bnp_models.priors.sparse_crp import SparseCRPProductRV


def process_of(sparse, gamma, shape, size, most_effects, n_rows=4):
    prior = SparseCRPProductRV if sparse else IBPRV
    return prior.process(n_rows, float(size), most_effects, float(gamma), float(shape))
