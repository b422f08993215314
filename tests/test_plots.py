from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bnp_models as bnp
from bnp_models import processes
from bnp_models.diagnostics.quantities import label_free
from bnp_models.report import page
from bnp_models.report.findings import Picture


def saved(name):
    return xr.load_datatree(Path(__file__).with_name("saved") / f"v1-{name}.nc")


@pytest.mark.parametrize(("name", "key"), [("mixture", "n_clusters"), ("ibp", "n_active")])
def test_the_count_is_that_of_the_summary(name, key):
    idata = saved(name)
    bars = bnp.plots.count(idata).containers[0]
    mean = sum(round(bar.get_center()[0]) * bar.get_height() for bar in bars)
    assert mean == pytest.approx(float(label_free(idata)[key][0].mean()))


def test_a_large_table_is_thinned_and_the_caption_says_so(monkeypatch):
    ax = bnp.plots.allocation(np.arange(100_000) % 3)
    assert ax.collections[0].get_array().shape == (1000, 3)
    ((caption, _),) = page.drawn([Picture("Rows.", lambda: ax)])
    assert caption == "Rows. Showing 1,000 of 100,000 rows."
    monkeypatch.setattr("bnp_models.plots.partitions.MOST_POINTS", 7)
    axes = bnp.plots.clusters(saved("mixture"))
    assert len(axes[1, 0].collections[0].get_offsets()) == 7
    assert "7 of 30 rows" in axes[1, 0].figure.get_supxlabel()
    assert sum(bar.get_height() for bar in axes[0, 0].patches) > 25


def test_the_talks_figures_put_simulation_on_the_theory():
    for ax in bnp.plots.sparse_crp_figures(draws=100, random_seed=1).flat:
        curves = [line for line in ax.lines if line.get_color() == "black"]
        for curve, (points, _, (bars,)) in zip(curves, ax.containers, strict=True):
            x, y = (np.array(values, float) for values in points.get_data())
            two_errors = np.array([np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments()])
            assert np.all(np.abs(y - np.interp(x, *curve.get_data())) < 2.25 * two_errors + 0.2)


def test_matrices_paintboxes_and_urns_show_their_input():
    shown = bnp.plots.allocation([5, 2, 5]).collections[0].get_array()
    assert (shown > 0).tolist() == [[1, 0], [0, 1], [1, 0]]
    assert not bnp.plots.allocation(np.zeros((3, 0))).collections
    ax = bnp.plots.paintbox(processes.KingmanPaintbox([0.5, 0.2]), [0.1, 0.9])
    assert [text.get_text() for text in (*ax.texts, *ax.get_legend().texts)] == ["1", "2", "dust"]
    ax = bnp.plots.paintbox(processes.FeaturePaintbox.from_frequencies([0.5, 0.2]))
    assert [len(bars.get_paths()) for bars in ax.collections] == [1, 2, 1, 2]
    rings = bnp.plots.urns([[0, 0, 0], [0, 0, 1], [1, 0, 2]]).collections[1::2]
    assert [ring.get_offsets().tolist() for ring in rings] == [[[2, 1]], [[3, 2]]]
