"""The Dirichlet-process mixture of a table of any size, sampled by blocks of rows.

Given the weights and the atoms, rows are independent. So each block draws its labels, and returns
only each cluster's statistics, which add up (Ge, Chen, Wan and Ghahramani, 2015). No label is kept.

Start with ``chain.py``. ``passes.py`` is what a block does, and ``fit.py`` puts it all in order.
"""

from bnp_models.registry import Model

MODELS = [
    Model(
        name="dp_mixture_by_blocks",
        title="a Dirichlet-process mixture",
        folder=__name__,
        prior="crp:CRPRV",
        result="result:BlockResult",
        report="report:findings",
        predictive="predictive:BlockPredictive",
        quantities="result:quantities",
        describe="describe:describe",
        label="labels:partition",
        resume="fit:resume",
        instead_of_labels="This fit was by blocks, and keeps neither its rows nor their labels. "
        "Pass rows to label or to judge, as in bnp.partition(idata, data=rows) or "
        "bnp.score(idata, rows).",
        caps=(),
        dims={
            "y": ("row", "column"),
            **dict.fromkeys(("weights", "cluster_size"), ("cluster",)),
            "cluster_statistics": ("cluster", "statistic"),
            "cluster_average": ("cluster", "measure"),
            "cluster_scatter": ("cluster", "number", "other_number"),
        },
        has_factory=False,
    )
]
