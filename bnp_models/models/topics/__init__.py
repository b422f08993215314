"""The hierarchical Dirichlet process as a model of topics. Its rows are words.

The prior is that of `hdp_mixture`, with documents for groups. The topics' distributions over terms
are integrated out for good. Start with ``sampler.py``.
"""

from bnp_models.registry import Model

MODELS = [
    Model(
        name="hdp_topics",
        command="hdp-topics",
        title="a hierarchical Dirichlet-process topic model",
        folder=__name__,
        prior="hdp:HDPRV",
        result="result:TopicsResult",
        step="step:step",
        arguments="factory:arguments",
        report="report:findings",
        advice="advice:advice",
        quantities="draws:quantities",
        score="documents:score",
        replicates="replicates:replicates",
        restore="draws:restore",
        instead_of_rows="A topic model's rows are single words. Use bnp.topics or bnp.score.",
        caps=("max_topics",),
        dims={
            **dict.fromkeys(("z", "y", "tables", "groups"), ("row",)),
            "n_tables": ("cluster",),
            "document_length": ("document",),
            "term_count": ("term",),
        },
    )
]
