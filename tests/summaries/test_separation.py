"""The measure by which columns are said to tell clusters apart."""

import numpy as np
import pandas as pd
import pytest

from bnp_models.data.table import as_table
from bnp_models.results.summaries.separation import separation

RNG, LABELS = np.random.default_rng(0), np.arange(600) % 3
AGE = LABELS + RNG.normal(size=600)
FRAME = pd.DataFrame(
    {
        "noise": RNG.normal(size=600),
        "aged": AGE + 0.1 * RNG.normal(size=600),
        "apart": np.exp(10 * LABELS + RNG.random(600)),
        "kind": np.array(list("abc"))[LABELS],
        "site": RNG.choice(list("uvw"), 600),
    }
)


def test_it_is_the_adjusted_share_of_the_ranks_variance():
    found = separation(as_table(FRAME), LABELS)
    assert list(found.index[:3]) == ["kind", "apart", "aged"]
    ranks = FRAME[["aged", "noise"]].rank()
    within = ((ranks - ranks.groupby(LABELS).transform("mean")) ** 2).sum() / 597
    assert found[["aged", "noise"]].to_numpy() == pytest.approx(1 - within / ranks.var())
    assert found[["kind", "apart"]].tolist() == pytest.approx([1, 8 / 9], abs=1e-3)
    assert found["site"] < 0.01


def test_what_a_covariate_explains_does_not_count():
    found = separation(as_table(FRAME), LABELS, as_table(pd.DataFrame({"age": AGE})))
    assert found["aged"] < separation(as_table(FRAME), LABELS)["aged"] / 10
    assert found["apart"] > 0.5


def test_gaps_one_cluster_and_lone_rows_give_numbers():
    gappy = as_table(FRAME.mask(RNG.random(FRAME.shape) < 0.5))
    assert separation(gappy, LABELS)["apart"] == pytest.approx(8 / 9, abs=0.01)
    assert not separation(gappy, 0 * LABELS).any()
    assert not separation(gappy, np.arange(600)).any()
