import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import sparse

from bnp_models.data.files import read_table
from bnp_models.data.graph import as_edge_list, as_graph
from bnp_models.errors import DataWarning

NAN, NAMES = np.nan, list("abc")
PATH = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
LINKS = np.array([[NAN, 1, 0], [1, NAN, 1], [0, 1, NAN]])
FRAME = pd.DataFrame(PATH, NAMES, NAMES)
EDGES = pd.DataFrame({"source": ["a", "c"], "target": ["b", "b"]})


@pytest.mark.parametrize(
    ("graph", "nodes"),
    [
        (PATH.tolist(), range(3)),
        (PATH.astype(bool), range(3)),
        (np.asfortranarray(PATH, "float32"), range(3)),
        (sparse.csr_array(PATH), range(3)),
        (sparse.coo_matrix(PATH), range(3)),
        (FRAME[["b", "c", "a"]].astype("Int64"), NAMES),
        (pl.DataFrame(PATH, NAMES), NAMES),
        (xr.DataArray(PATH, [("i", NAMES), ("j", NAMES)]), NAMES),
        (EDGES, NAMES),
        (nx.path_graph(NAMES), NAMES),
        (nx.grid_2d_graph(1, 3), ["(0, 0)", "(0, 1)", "(0, 2)"]),
    ],
)
def test_every_form_gives_the_same_graph(graph, nodes):
    found = as_graph(graph)
    np.testing.assert_array_equal(found.links, LINKS)
    assert (list(found.nodes), found.directed) == (list(nodes), False)


def test_direction():
    cycle = np.roll(np.eye(3), 1, axis=1)
    for found in (as_graph(cycle), as_graph(nx.DiGraph(cycle))):
        assert found.directed
        np.testing.assert_array_equal(np.nan_to_num(found.links), cycle)
    assert as_graph(PATH, directed=True).directed
    assert as_graph(EDGES, directed=True).links[[2, 1], [1, 2]].tolist() == [1, 0]
    assert not cycle.diagonal().any()  # The input is left alone.


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("unobserved", [[("b", "a")], np.arange(9).reshape(3, 3) == 3])
def test_unobserved_pairs(unobserved, directed):
    links = as_graph(FRAME, directed, unobserved).links
    assert np.isnan(links[[1, 0, 1], [0, 1, 2]]).tolist() == [True, not directed, False]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (2.5 * PATH, "weights"),
        (nx.Graph(3 * PATH), "weights"),
        (PATH + np.eye(3), "Self-loops"),
        (nx.MultiGraph([(0, 1), (0, 1), (1, 2)]), "Repeated"),
        (EDGES.assign(weight=2), "Not modelled"),
    ],
)
def test_what_is_dropped_is_warned_of(graph, message):
    with pytest.warns(DataWarning, match=message):
        np.testing.assert_array_equal(as_graph(graph).links, LINKS)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (np.triu(PATH), "triangular"),
        ([[0, NAN, 0], [1, 0, 1], [0, 1, 0]], "one direction only"),
        (nx.path_graph(501), "slow"),
    ],
)
def test_doubtful_graphs(graph, message):
    with pytest.warns(DataWarning, match=message):
        as_graph(graph)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PATH[:2],), "square"),
        (([[0]],), "at least 2 nodes"),
        ((-PATH,), "negative"),
        ((np.full((3, 3), NAN),), "No pair"),
        ((sparse.eye_array(10**6),), "limit is 2,000"),
        ((FRAME.rename(columns={"a": "z"}),), "same nodes"),
        ((np.triu(PATH), False), "0 links to 1 and not the other way"),
        ((FRAME, None, [("a", "z")]), "'z', which is not a node"),
        ((FRAME, None, np.ones((2, 2), bool)), "shape"),
        ((FRAME, None, ("a", "b")), "list of pairs"),
        ((EDGES.assign(target=["b", None]),), "no target"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        as_graph(*arguments)


def test_unobserved_pairs_are_matched_by_label():
    edges = pd.DataFrame({"source": list("cab"), "target": list("abc")})
    mask = pd.DataFrame(np.arange(9).reshape(3, 3) == 1, NAMES, NAMES)
    for unobserved in (mask, pd.DataFrame({"target": ["b"], "source": ["a"]})):
        found = as_graph(edges, True, unobserved)
        assert np.isnan(pd.DataFrame(found.links, found.nodes, found.nodes).loc["a", "b"])
    assert list(as_graph(pd.DataFrame({"source": [2, 0], "target": [1, 1]})).nodes) == [0, 1, 2]


def test_a_files_ends_are_found_by_name_and_kept_as_text(tmp_path):
    (tmp_path / "e.csv").write_text("Id,Source, Target\n0,1.1, 1.10\n1,1.10, 01\n")
    edges = as_edge_list(read_table(tmp_path / "e.csv", text=True))
    assert list(as_graph(edges[["source", "target"]]).nodes) == ["1.1", "1.10", "01"]
    with pytest.raises(ValueError, match="--columns"):
        as_edge_list(edges.set_axis(list("abc"), axis=1))
    with pytest.raises(ValueError, match=r"node 'b'.*--no-header"):
        as_edge_list(pd.DataFrame({"a": ["b"], "b": ["c"]}))
    with pytest.warns(UserWarning, match="'ann' and 'ANN'"):
        as_graph(pd.DataFrame({"source": ["ann", "ANN"], "target": ["bo", "bo"]}))
