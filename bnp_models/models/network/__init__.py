"""The sparse product under a likelihood for links.

    logit P(i links to j) = bias + s_i + s_j + sum over restaurants m of W_m[z_im, z_jm],

with W iid Normal(0, weight_sd^2), and symmetric if the graph is undirected. The sociabilities s are
iid Normal(0, sociability_sd^2), and a node of a directed graph has one for each end of a link. The
weights cannot be integrated out, so they are part of the state, and a move that changes their
number proposes them. Start with ``sampler.py``.
"""

from bnp_models.registry import Model

MODELS = [
    Model(
        name="sparse_crp_network",
        command="network",
        title="a sparse-CRP network model",
        folder=__name__,
        prior="sparse_crp:SparseCRPProductRV",
        result="result:NetworkResult",
        step="step:step",
        arguments="factory:arguments",
        report="report:findings",
        instead_of_queries="A network has no table of rows. Use bnp.link_probabilities(idata).",
        size="M",
        caps=("max_features", "max_values"),
        dims={
            "z": ("row", "feature"),
            "y": ("row", "other_row"),
            "weights": ("value", "other_value"),
            "sociability": ("row",),
            "sociability_out": ("row",),
            "sociability_in": ("row",),
        },
        options={"--directed": "directed", "--sociability-sd": "sociability_sd"},
        reads_edges=True,
    )
]
