"""A table whose columns each follow one restaurant of a sparse product.

A *view* is a non-degenerate restaurant with at least one column. Inside it, its columns are an
ordinary mixture, so the mixture's moves serve there. The other columns are in the *background*,
where all rows share one cluster. Restaurants with no column are summed out. Start with
``sweep.py``.
"""

from bnp_models.registry import Model

MODELS = [
    Model(
        name="sparse_crp_views",
        command="views",
        title="views under sparse CRPs",
        folder=__name__,
        prior="sparse_crp:SparseCRPProductRV",
        result="result:ViewsResult",
        step="step:step",
        arguments="factory:arguments",
        report="report:findings",
        predictive="predictive:ViewsPredictive",
        size="M",
        caps=("max_views", "max_clusters"),
        dims={"z": ("row", "feature"), "y": ("row", "column"), "view": ("column",)},
        options={"--type": "types", "--missing": "missing"},
    )
]
