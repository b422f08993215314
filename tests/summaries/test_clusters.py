"""Summaries of labels that the user chose, and of results that are cut down."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pitfalls.subjects import SHORT_SEARCH, TRUTH, X, build, fit, fitted

import bnp_models as bnp

pytestmark = pytest.mark.filterwarnings(SHORT_SEARCH)


def test_plain_labels_are_described_with_their_certainty():
    idata = fitted("mixture")
    found = bnp.describe_clusters(idata, 5 * TRUTH)
    assert list(found.index) == [0, 5]
    np.testing.assert_allclose(found["x1"], [X[::2, 1].mean(), X[1::2, 1].mean()])
    assert (found["certainty"] > 0.9).all()
    assert bnp.describe_clusters(idata, np.arange(30) // 15)["certainty"].mean() < 0.6
    for wrong in (TRUTH[1:], TRUTH.astype(str), TRUTH - 1):
        with pytest.raises(ValueError, match="30 whole numbers from 0"):
            bnp.describe_clusters(idata, wrong)


def test_a_view_is_described_and_drawn():
    idata = fitted("views")
    found = bnp.describe_clusters(idata, bnp.features(idata)[:, 0])
    assert found[["size"]].to_numpy().tolist() == [[15], [15]]
    image = bnp.plots.similarity(idata, feature=0).images[0].get_array()
    np.testing.assert_allclose(image, np.kron(np.eye(2), np.ones((15, 15))), atol=0.3)
    plt.close("all")


def test_a_column_with_one_of_our_names_makes_way():
    found = bnp.describe_clusters(fit(build("mixture", pd.DataFrame(X, None, ["size", "x"]))))
    assert list(found)[:4] == ["size", "certainty", "size (data)", "x"]
    assert {"size_lower", "size (data)_lower", "x_upper"} <= set(found)


def test_one_chain_can_be_summarised_but_no_draws_cannot():
    idata = fitted("mixture")
    pd.testing.assert_frame_equal(bnp.summary(idata.sel(chain=0)), bnp.summary(idata))
    with pytest.raises(ValueError, match="no draws"):
        bnp.partition(idata.isel(draw=slice(0)))
    with pytest.raises(ValueError, match="draws must"):
        fit(build("mixture"), draws=0)


def test_labels_with_no_table_and_no_recorded_atoms_are_described_by_size():
    idata = fitted("mixture").copy()
    whole = bnp.describe_clusters(idata)
    del idata["constant_data"]
    table = bnp.describe_clusters(idata)
    assert list(table)[:3] == ["size", "certainty", "size_lower"]
    assert table["size"].tolist() == whole["size"].tolist()
