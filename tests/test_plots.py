import numpy as np

import bnp_models as bnp
from bnp_models import processes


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
