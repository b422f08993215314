"""The IBP and the sparse product under one linear-Gaussian likelihood.

Both priors give each row one *value* of each feature: 0 or 1 in the IBP, a table in the sparse
product. Each value but the IBP's 0 is a column of a binary design matrix B, and

    X = B A + noise,   A iid Normal(0, effect_sd^2),

with a flat prior on the column of ones if there is an intercept. A is integrated out. Covariates
and continuous factors are taken off X first; ``terms.py`` updates them. Start with
``sampler.py``, which has the list of moves.
"""

from dataclasses import replace

from bnp_models.registry import Model

_DIMS = {
    "z": ("row", "feature"),
    "y": ("row", "column"),
    "intercept": ("column",),
    "covariates": ("row", "covariate"),
    "covariate_effects": ("covariate", "column"),
    "factor_scores": ("row", "factor"),
    "loadings": ("factor", "column"),
    "loading_sd": ("factor",),
}
_OPTIONS = {
    "--type": "types",
    "--missing": "missing",
    "--standardize": "standardize",
    "--image-shape": "image_shape",
    "--factors": "n_factors",
    "--covariates": "covariates",
    "--noise-per-column": "noise_per_column",
}
IBP = Model(
    name="ibp_linear_gaussian",
    command="ibp",
    title="a linear-Gaussian IBP",
    folder=__name__,
    prior="ibp:IBPRV",
    result="result:IBPResult",
    step="step:step",
    arguments="ibp:arguments",
    report="report:findings",
    predictive="predictive:LinearPredictive",
    advice="advice:advice",
    size="K",
    caps=("max_features",),
    dims=_DIMS | {"effects": ("feature", "column")},
    options=_OPTIONS | {"--intercept": "intercept"},
)
PRODUCT = replace(
    IBP,
    name="sparse_crp_product",
    command="sparse-crp",
    title="a product of sparse CRPs",
    prior="sparse_crp:SparseCRPProductRV",
    result="result:ProductResult",
    step="step:step",
    arguments="factory:arguments",
    size="M",
    caps=("max_features", "max_values"),
    dims=_DIMS | {"effects": ("value", "column")},
    options=_OPTIONS,
)
MODELS = [IBP, PRODUCT]
