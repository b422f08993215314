"""One validated graph: a square matrix of links, with a label for each node."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.data.doubts import warn_of_spellings
from bnp_models.data.frames import as_frame, in_memory
from bnp_models.data.text import quoted
from bnp_models.errors import DataWarning, warn

MANY_NODES, MOST_NODES = 500, 2000
ENDS = ["source", "target"]  # The columns that make a frame an edge list.
_WEIGHTS = "The graph has weights, which are not modelled: any edge counts as one link."

# A matrix, dense or sparse, a table of edges, or a graph of networkx.
type GraphLike = object


class Graph(NamedTuple):
    """Links from rows to columns as 0 or 1. Unobserved pairs and the diagonal are NaN."""

    links: np.ndarray
    nodes: pd.Index
    directed: bool


def as_graph(graph: GraphLike, directed: bool | None = None, unobserved: GraphLike = None) -> Graph:
    """Validate an adjacency matrix, an edge list or a networkx graph."""
    if not isinstance(directed, bool | np.bool_ | None):
        raise TypeError(f"directed must be True, False or None, got {directed!r}.")
    shape: Any = () if hasattr(graph, "columns") else getattr(graph, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:  # Before it is computed, or made dense.
        _check_size(shape[0])
    graph, unobserved = in_memory(graph), in_memory(unobserved)
    if hasattr(graph, "is_directed"):
        links, nodes = _from_networkx(graph)
        directed = graph.is_directed() if directed is None else directed
    elif set(ENDS) <= set(getattr(graph, "columns", ())) and not _is_square_table(graph):
        links, nodes = _from_edge_list(as_frame(graph), directed := bool(directed))
    else:
        links, nodes = _from_matrix(graph)
    if nodes.has_duplicates:
        raise ValueError(f"The node {nodes[nodes.duplicated()].tolist()[0]!r} appears twice.")
    if n_loops := np.count_nonzero(links.diagonal() > 0):
        warn(f"Self-loops are not modelled, and the graph has {n_loops}.", DataWarning)
    np.fill_diagonal(links, np.nan)
    hidden = _as_mask(unobserved, nodes)
    directed = _is_directed(np.where(hidden, np.nan, links), nodes, directed)
    if not directed:
        hidden |= hidden.T
        if (one_way := np.isnan(links) & ~np.isnan(links.T) & ~hidden).any():
            count = f"{one_way.sum()} pairs of this undirected graph are NaN in one direction only"
            warn(f"{count}. They count as unobserved in both.", DataWarning)
            hidden |= one_way.T
    links[hidden] = np.nan
    if np.isnan(links).all():
        raise ValueError("No pair of nodes is observed.")
    if len(nodes) > MANY_NODES:
        cost = "Every pair is modelled, so sampling is slow"
        warn(f"The graph has {len(nodes):,} nodes. {cost}. Try few draws first.", DataWarning)
    return Graph(links, nodes.rename(None), directed)


def as_edge_list(frame: pd.DataFrame) -> pd.DataFrame:
    """Find the two columns of a file that hold each edge's ends, and call them ENDS."""
    names = {name.lower(): name for name in frame}
    for ends in (ENDS, ["from", "to"]):
        if set(ends) <= set(names):
            return frame.rename(columns={names[end]: ENDS[i] for i, end in enumerate(ends)})
    if frame.shape[1] != 2:
        raise ValueError(
            "An edge list needs two columns, with the two nodes of each edge. Call them source and "
            f"target, or choose them with --columns, out of {quoted(list(frame))}."
        )
    if nodes := [name for name in frame if frame.eq(name).any(axis=None)]:
        raise ValueError(
            f"The header has the node {nodes[0]!r}, so it may be an edge. Pass --no-header, or "
            "call the columns source and target."
        )
    return frame.set_axis(ENDS, axis=1)


def _is_square_table(frame: pd.DataFrame) -> bool:
    """Tell an adjacency frame whose nodes happen to be called "source" and "target"."""
    return set(getattr(frame, "index", ())) == set(frame.columns)


def _check_size(n: int) -> None:
    if n < 2:
        raise ValueError(f"A network needs at least 2 nodes, and the graph has {n}.")
    if n > MOST_NODES:
        raise ValueError(
            f"The graph has {n:,} nodes. Every pair is modelled, linked or not, so the limit is "
            f"{MOST_NODES:,}. Fit a subgraph."
        )


def _from_edges(edges: Any, labels: list[Hashable], directed: bool) -> tuple[np.ndarray, pd.Index]:
    _check_size(len(labels))
    number, counts = {label: i for i, label in enumerate(labels)}, np.zeros((len(labels),) * 2)
    for source, target in edges:
        counts[number[source], number[target]] += 1
    if not directed:
        counts += counts.T - np.diag(counts.diagonal())
    if counts.max() > 1:
        which = "" if directed else ", in either direction,"
        warn(f"Repeated edges between two nodes{which} count as one link.", DataWarning)
    nodes = as_frame(pd.Series(0, pd.Index(labels, tupleize_cols=False))).index
    return np.minimum(counts, 1), nodes


def _from_networkx(graph: Any) -> tuple[np.ndarray, pd.Index]:
    found = _from_edges(graph.edges(), list(graph), graph.is_directed())
    if any(weight != 1 for *_, weight in graph.edges(data="weight", default=1)):
        warn(_WEIGHTS, DataWarning)
    return found


def _from_edge_list(frame: pd.DataFrame, directed: bool) -> tuple[np.ndarray, pd.Index]:
    if frame[ENDS].isna().any(axis=None):
        row = frame.index[frame[ENDS].isna().any(axis=1)][0]
        raise ValueError(f"An edge has no source or no target, in row {row}.")
    if others := [name for name in frame if name not in ENDS]:
        warn(f"Each line counts as one link. Not modelled: {others}.", DataWarning)
    edges = frame[ENDS].to_numpy()
    if frame["source"].dtype.kind != frame["target"].dtype.kind and edges.dtype == object:
        edges = edges.astype(str)  # A file's node 7 may be a number in one column only.
    nodes = list(dict.fromkeys(edges.ravel().tolist()))
    nodes = sorted(nodes) if edges.dtype.kind in "iuf" else nodes
    warn_of_spellings("The edge list", nodes)
    return _from_edges(edges.tolist(), nodes, directed)


def _from_matrix(graph: Any) -> tuple[np.ndarray, pd.Index]:
    frame = as_frame(graph.toarray() if hasattr(graph, "toarray") else graph)
    nodes, n = frame.index, len(frame)
    if frame.shape != (n, n):
        raise ValueError(
            f"An adjacency matrix must be square, got shape {frame.shape}. Give an edge list as a "
            "frame with the columns 'source' and 'target'."
        )
    _check_size(n)
    if hasattr(graph, "columns") or isinstance(graph, xr.DataArray):
        names, counting = list(map(str, nodes)), list(map(str, range(n)))
        if set(frame) == set(names):
            frame = frame[names]
        elif names == counting:
            nodes = frame.columns
        elif list(frame) != counting:
            raise ValueError("An adjacency matrix's rows and columns must name the same nodes.")
    try:
        links = frame.astype(float).to_numpy(copy=True)
    except (TypeError, ValueError):
        raise TypeError("An adjacency matrix must hold numbers: 1, 0, or NaN.") from None
    if np.any((links < 0) | np.isinf(links)):
        raise ValueError("The matrix has negative or infinite entries. Use 1, 0, or NaN.")
    if np.any((links > 0) & (links != 1) & ~np.eye(n, dtype=bool)):
        warn(_WEIGHTS, DataWarning)
    return np.ascontiguousarray(np.sign(links)), nodes


def _labelled_pairs(frame: pd.DataFrame) -> Any:
    """Read a frame of pairs, or a boolean one, by its labels and not by position."""
    if not all(map(pd.api.types.is_bool_dtype, frame.dtypes)):
        return frame[ENDS] if set(ENDS) <= set(frame) else frame
    if all(isinstance(labels, pd.RangeIndex) for labels in frame.axes):
        return frame
    return [(frame.index[i], frame.columns[j]) for i, j in np.argwhere(frame.to_numpy(bool))]


def _as_mask(unobserved: Any, nodes: pd.Index) -> np.ndarray:
    mask = np.zeros((len(nodes),) * 2, bool)
    if unobserved is None:
        return mask
    if isinstance(unobserved, xr.DataArray) and unobserved.ndim == 2:
        unobserved = unobserved.to_pandas()
    if isinstance(unobserved, pd.DataFrame):
        unobserved = _labelled_pairs(unobserved)
    pairs = unobserved.toarray() if hasattr(unobserved, "toarray") else unobserved
    pairs = pairs.to_numpy() if hasattr(pairs, "to_numpy") else pairs
    wrong = (
        f"unobserved must be a list of pairs of nodes, or a boolean matrix of shape {mask.shape}."
    )
    if not np.iterable(pairs):
        raise TypeError(wrong)
    pairs = list(pairs)
    if any(isinstance(pair, str) or not hasattr(pair, "__len__") for pair in pairs):
        raise TypeError(wrong)
    if pairs and all(isinstance(cell, bool | np.bool_) for cell in pairs[0]):
        if np.shape(pairs) != mask.shape:
            raise ValueError(wrong)
        return np.array(pairs, bool)
    number = {str(label): i for i, label in enumerate(nodes)}
    for pair in pairs:
        if len(pair) != 2:
            raise ValueError(wrong)
        if unknown := [str(end) for end in pair if str(end) not in number]:
            raise ValueError(f"unobserved has {unknown[0]!r}, which is not a node of the graph.")
        mask[number[str(pair[0])], number[str(pair[1])]] = True
    return mask


def _is_directed(links: np.ndarray, nodes: pd.Index, directed: bool | None) -> bool:
    one_way = np.argwhere(links > links.T)
    if len(one_way) and directed is not None and not directed:
        source, target = nodes[one_way[0]].tolist()
        raise ValueError(
            f"directed=False, but {source!r} links to {target!r} and not the other way. Make the "
            "graph symmetric, or pass directed=True."
        )
    if (
        len(one_way)
        and directed is None
        and not (np.tril(links > 0).any() and np.triu(links > 0).any())
    ):
        warn(
            "The matrix is triangular, and is read as a directed graph. If it is undirected, add "
            "its transpose; if not, pass directed=True.",
            DataWarning,
        )
    return bool(len(one_way) if directed is None else directed)
