"""What no memory would hold is refused at once, with its size."""

import numpy as np
import pytest

import bnp_models as bnp

X = np.random.default_rng(0).normal(size=(20, 2))


@pytest.mark.parametrize(
    ("make", "key"),
    [
        (lambda **size: bnp.dp_mixture(X, **size), "max_clusters"),
        (lambda **size: bnp.mfm_mixture(X, **size), "max_clusters"),
        (lambda **size: bnp.mfm_mixture(X, **size), "components"),
        (lambda **size: bnp.sparse_crp_views(X, **size), "max_views"),
        (lambda **size: bnp.ibp_linear_gaussian(X, **size), "max_features"),
        (lambda **size: bnp.sparse_crp_product(X, **size), "max_values"),
        (lambda **size: bnp.sparse_crp_network(1 - np.eye(3), **size), "max_features"),
        (lambda **size: bnp.hdp_topics([[1, 2]], **size), "max_topics"),
        (lambda **size: bnp.CRP.dist(1.0, n=5, **size), "max_clusters"),
        (lambda **size: bnp.MFM.dist(n=5, **size), "components"),
        (lambda **size: bnp.IBP.dist(1.0, n=5, **size), "max_features"),
    ],
)
def test_a_huge_cap_is_refused(make, key):
    with pytest.raises(ValueError, match=f"{key} is 10,000,000, and the limit is 100,000"):
        make(**{key: 10**7})
