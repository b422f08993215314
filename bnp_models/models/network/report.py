"""What a fit of a network found."""

import numpy as np
import pandas as pd

from bnp_models.models.network.figures import matrices
from bnp_models.models.network.links import each_probability, link_probabilities
from bnp_models.models.network.result import NetworkResult
from bnp_models.report import counts, fit_check
from bnp_models.report.chains import verdict
from bnp_models.report.features import feature_table, label_table, minority_listing
from bnp_models.report.findings import FOUND, Findings, Listing, Picture, Section
from bnp_models.report.words import counted
from bnp_models.results.summaries.draws import evenly
from bnp_models.results.summaries.features import features

MOST_PAIRS, MOST_NODES, MOST_GRAPHS = 10, 10, 50
_MODEL = (
    "Each node has one value of each hidden attribute. Every pair of values has a normal weight, "
    "and the weights of two nodes add up to the log odds that they are linked. {}A product of "
    "sparse Chinese restaurant processes is the prior, with no bound on the number of attributes. "
    "The network is {}, and has {} and {}. {} unobserved."
)
_SOCIABILITIES = (  # By their number.
    "",
    "Each node also adds its own normal sociability, so a hub needs no attribute. ",
    "Each node also adds its own normal sociability, one for the links that it sends and one for "
    "those that it receives, so a hub needs no attribute. ",
)
_SOCIABLE = {  # A table's title, and which links count.
    "sociability": ("Most sociable nodes", "has"),
    "sociability_out": ("Most sociable senders", "sends"),
    "sociability_in": ("Most sociable receivers", "receives"),
}


def findings(part: NetworkResult) -> Findings:
    """Summarise a network model."""
    found, p = features(part.idata, name=part.name), link_probabilities(part.idata, name=part.name)
    table, nodes = feature_table(found), counted(len(found), "node")
    meaning = "Each feature is an attribute. Size counts the nodes outside its commonest value."
    absent = "The pairs without a link to which the model gives the highest probability of one."
    listings = [
        Listing("Features", meaning, table),
        *(_most_sociable(part, key) for key in part.sociabilities),
        Listing("Likeliest absent links", absent, _likeliest_absent(part, p.values)),
        *minority_listing(part),
    ]
    caption = "The links, with nodes sorted by their attributes, and what the model makes of them."
    picture = Picture(caption, lambda: matrices(part, found.values.T, p.values))
    sections = verdict(
        part,
        Section(FOUND, counts.describe_features(found, "attribute", "node"), listings, [picture]),
        counts.feature_spread(part, found, "attribute", "node"),
        _check(part),
    )
    cells = part.observed[_pairs(part)]
    unknown = int(np.isnan(cells).sum())
    model = _MODEL.format(
        _SOCIABILITIES[len(part.sociabilities)],
        "directed" if part.directed else "undirected",
        nodes,
        counted(int(np.nansum(cells)), "link"),
        f"{unknown:,} of its pairs are" if unknown else "No pair is",
    )
    headline = f"{counted(len(table), 'attribute')} of {nodes}"
    means = {key: part.flat(key).mean(0) for key in part.sociabilities}
    return Findings(headline, label_table(found, "feature").assign(**means), model, sections)


def _most_sociable(part: NetworkResult, key: str) -> Listing:
    (title, verb), draws = _SOCIABLE[key], part.flat(key)
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
    links = np.nansum(part.observed, axis=0 if verb == "receives" else 1).astype(int)
    columns = {"sociability": draws.mean(0), "5%": lower, "95%": upper, "links": links}
    table = pd.DataFrame(columns, part.rows.rename("node")).nlargest(MOST_NODES, "sociability")
    meaning = (
        f"What a node adds to the log odds of each link that it {verb}, beyond its attributes. "
        "One whose interval includes zero may be no different from the others."
    )
    return Listing(title, meaning, table)


def _pairs(part: NetworkResult) -> np.ndarray:
    """Mark each pair of different nodes once, or in both orders if links have a direction."""
    above = ~np.tri(len(part.rows), dtype=bool)
    return above | (above.T & part.directed)


def _check(part: NetworkResult) -> Section:
    """Compare the nodes' links and triangles with those of simulated networks."""
    links, rng = part.observed, np.random.default_rng(0)
    known = _pairs(part) & ~np.isnan(links)
    draws = evenly(len(part.flat("bias")), min(MOST_GRAPHS, 1 + fit_check.MOST_ROWS // len(links)))
    drawn = [_nodes(known & (rng.random(p.shape) < p)) for p in each_probability(part, draws)]
    source = "networks drawn from the fitted model"
    return fit_check.check_numbers(_nodes(known & (links == 1)), pd.concat(drawn), source)


def _nodes(links: np.ndarray) -> pd.DataFrame:
    either = (links | links.T).astype(np.float32)
    triangles = (either @ either * either).sum(1) / 2
    return pd.DataFrame({"neighbours of a node": either.sum(1), "triangles at a node": triangles})


def _likeliest_absent(part: NetworkResult, p: np.ndarray) -> pd.DataFrame:
    i, j = np.nonzero((part.observed == 0) & _pairs(part))
    top = np.argsort(-p[i, j], kind="stable")[:MOST_PAIRS]
    i, j = i[top], j[top]
    return pd.DataFrame({"source": part.rows[i], "target": part.rows[j], "probability": p[i, j]})
