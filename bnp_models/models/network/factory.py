"""The product of sparse Chinese restaurant processes as a model of links between nodes."""

import math
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models._pymc.counts import count_used
from bnp_models._pymc.remaking import remakeable
from bnp_models.data.arguments import (
    DISCOUNT,
    POSITIVE,
    Domain,
    Hyper,
    check_cap,
    check_number,
    check_size,
    is_symbolic,
)
from bnp_models.data.graph import GraphLike, as_graph
from bnp_models.models.network.result import SOCIABILITIES, NetworkResult
from bnp_models.models.network.variables import BiasRV, Links, LinksRV, SociabilityRV, WeightsRV
from bnp_models.moves.hyperpriors import GammaPrior, RootInverseGammaPrior
from bnp_models.priors.sparse_crp import SparseCRPProduct
from bnp_models.results.component import Arguments

DEFAULT_DISCOUNT = 0.3
DEFAULT_PRIORS = {
    "gamma": GammaPrior(1, 1),
    # Weights near zero would let any number of idle attributes in.
    "weight_sd": RootInverseGammaPrior(3.0, 6.0),
    # Its density is highest at zero, so a graph without hubs can do without sociabilities.
    "sociability_sd": GammaPrior(1, 1),
}
NON_NEGATIVE = Domain("at least 0 and finite", low=0, closed=True)
USUAL_SLOTS = 20
VALUES_PER_SLOT = 3


@remakeable
def sparse_crp_network(
    graph: GraphLike,
    *,
    directed: bool | None = None,
    unobserved: GraphLike = None,
    M: float = math.inf,
    gamma: Hyper = None,
    discount: Hyper = DEFAULT_DISCOUNT,
    weight_sd: Hyper = None,
    sociability_sd: Hyper = None,
    bias_prior: tuple[float, float] = (0.0, 5.0),
    max_features: int | None = None,
    max_values: int | None = None,
    name: str = "",
) -> pm.Model:
    """Build a model in which several hidden categorical attributes of nodes explain their links.

    Each attribute is a restaurant of `SparseCRPProduct`, and its values are the tables. The log
    odds of a link from i to j are ``bias + s[i] + s[j] + sum over m of W_m[z[i, m], z[j, m]]``. The
    sociability ``s`` says how readily a node links to anyone, so that hubs need no attribute.
    Hyperparameters take a number, which fixes them, or a PyMC variable or ``.dist()``, which is
    then their prior.

    Parameters
    ----------
    graph : array, frame, SciPy sparse matrix or networkx graph
        A square matrix has 1 for a link from its row to its column, 0 for none, and NaN for a pair
        that was not observed. A frame with the columns ``source`` and ``target`` is an edge list.
        Weights, repeated edges and self-loops are dropped with a warning. At most 2,000 nodes.
    directed : bool, optional
        Default: whether a matrix is asymmetric, or a networkx graph directed. An edge list is
        undirected unless you say otherwise.
    unobserved : list of pairs of nodes, or boolean matrix, optional
        Pairs to leave out, such as a test set. In an undirected graph their order does not matter.
        A matrix without labels follows the order of the nodes: an edge list's are sorted if they
        are numbers, and otherwise in order of first appearance.
    M : int or math.inf, default math.inf
        The number of restaurants. It does not affect the cost.
    gamma : optional
        Larger values favour more attributes. Default: learned under a Gamma(1, 1) prior.
    discount : default 0.3
        In [0, 1). Larger values favour more values per attribute.
    weight_sd : optional
        The weights' standard deviation. Default: learned; its square is InverseGamma(3, 6).
    sociability_sd : optional
        The sociabilities' standard deviation. Default: learned under an Exponential(1) prior. At 0
        the model has no sociabilities, and attributes must explain the degrees too.
    bias_prior : (float, float), default (0, 5)
        The mean and standard deviation of the bias's normal prior.
    max_features, max_values : int, optional
        Storage for this many attributes, and for this many values over all of them. They change
        the posterior only if they are reached, and then you are warned. The defaults start at 20
        attributes and 60 values for every 20, and `sample` raises them as needed. A stored draw
        takes ``8 * max_values**2`` bytes.
    name : str, optional
        A prefix for the variables, needed if a model has several components.

    Returns
    -------
    pymc.Model
        The model in context, or else a new one. It has ``z`` (row, feature) with a row per node,
        ``n_active``, ``bias``, the learned hyperparameters, the links ``y``, and ``weights``
        (value, other_value), with a block on its diagonal for each active attribute in turn.
        It also has ``sociability`` (row), or if the graph is directed ``sociability_out`` for
        sending links and ``sociability_in`` for receiving them.

    References
    ----------
    Palla, Knowles and Ghahramani (2012). An infinite latent attribute model for network data.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> bnp.sparse_crp_network(bnp.datasets.les_miserables())["z"].type.shape
    (77, 20)
    >>> "sociability" in bnp.sparse_crp_network(bnp.datasets.les_miserables(), sociability_sd=0)
    False
    """
    hypers = {
        "gamma": check_hyper("gamma", gamma, POSITIVE),
        "discount": check_hyper("discount", discount, DISCOUNT),
        "weight_sd": check_hyper("weight_sd", weight_sd, POSITIVE),
        "sociability_sd": check_hyper("sociability_sd", sociability_sd, NON_NEGATIVE),
    }
    if not isinstance(bias_prior, tuple | list) or len(bias_prior) != 2:
        raise ValueError(f"bias_prior must be a pair (mean, sd), got {bias_prior!r}.")
    bias_mean = check_number("bias_prior's mean", bias_prior[0])
    bias_sd = check_number("bias_prior's sd", bias_prior[1], POSITIVE)
    slots = check_cap("max_features", USUAL_SLOTS if max_features is None else max_features)
    values = VALUES_PER_SLOT * max(slots, USUAL_SLOTS) if max_values is None else max_values
    M, values = check_size("M", M), check_cap("max_values", values, 2)
    links, nodes, directed = as_graph(graph, directed, unobserved)
    spread = hypers["sociability_sd"]
    sociabilities = SOCIABILITIES[directed] if is_symbolic(spread) or spread != 0 else ()

    builder = Builder("sparse_crp_network", name, ["weights", "bias", "n_active", *sociabilities])
    defaults = DEFAULT_PRIORS | {"discount": DEFAULT_DISCOUNT}
    inputs = {k: builder.hyper(k, defaults[k] if v is None else v) for k, v in hypers.items()}
    sizes: dict[str, Any] = {"n": len(nodes), "M": M, "max_features": slots, "max_values": values}
    z = SparseCRPProduct.dist(inputs["gamma"], inputs["discount"], **sizes)
    slots, values = z.owner.op.slots, z.owner.op.most_effects
    pair = [builder.dim(dim, nodes) for dim in ("row", "other_row")]
    inputs["z"] = builder.add("z", z, [pair[0], builder.dim("feature", range(slots))])
    builder.deterministic("n_active", count_used(inputs["z"]))
    law = Links(len(nodes), values, directed, bias_mean, bias_sd, sociabilities)
    tables = [builder.dim(dim, range(values)) for dim in ("value", "other_value")]
    inputs["weights"] = builder.add("weights", WeightsRV.create(law.weights_law, inputs), tables)
    mean = pt.constant(np.float64(bias_mean))
    inputs["bias"] = builder.add("bias", BiasRV.create(law.bias_law, {"mean": mean}))
    for key in sociabilities:
        inputs[key] = builder.add(key, SociabilityRV.create(law.sociability_law, inputs), pair[:1])
    builder.observe(LinksRV.create(law, inputs), pair, links)
    details = {"directed": directed, "bias_prior": [bias_mean, bias_sd]}
    return builder.finish(slots=[slots, values], size=M, details=details)


def arguments(part: NetworkResult) -> Arguments:
    """Return what a result's model was built from."""
    given = {"directed": part.directed, "bias_prior": part.bias_prior}
    return pd.DataFrame(part.observed, part.rows, part.rows), {**part.description.fixed, **given}
