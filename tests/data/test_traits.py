import numpy as np
import pandas as pd
import pytest

from bnp_models.data.columns import TRAITS, Column, Traits
from bnp_models.data.new_rows import RULED_OUT, table_like
from bnp_models.data.ranges import Ranges, limits, outside, supported
from bnp_models.data.table import as_table
from bnp_models.models.mixture.bases import DEFAULTS

VALUES = np.array([-1, 0, 0.5, 1, 2, np.nan])


@pytest.mark.parametrize(
    ("column", "allowed", "with_density"),
    [
        (Column("x", "real"), [-1, 0, 0.5, 1, 2], [-1, 0, 0.5, 1, 2]),
        (Column("x", "positive"), [0, 0.5, 1, 2], [0.5, 1, 2]),
        (Column("x", "proportion"), [0, 0.5, 1], [0.5]),
        (Column("x", "count"), [0, 1, 2], [0, 1, 2]),
        (Column("x", "ordinal", (-1, 0.5), numeric=True), [-1, 0.5], [-1, 0.5]),
    ],
)
def test_the_values_that_each_type_takes(column, allowed, with_density):
    np.testing.assert_equal(VALUES[~outside(column, VALUES)], [*allowed, np.nan])
    np.testing.assert_equal(VALUES[supported(column, VALUES)], with_density)


def test_every_type_has_a_default_base_measure():
    assert {traits.kind for traits in TRAITS.values()} == set(DEFAULTS)


def test_a_new_range_needs_only_its_record(monkeypatch):
    monkeypatch.setitem(TRAITS, "percent", Traits("real", low=0, high=100))
    table = as_table({"x": [0, 2.5, 99, 100]}, numbers="percent")
    assert limits(table.columns[0], table.values[:, 0]) == (-1.25, 100.5)
    drawn = Ranges(table.columns, table.values).rounded(np.array([[-1], [50], [100.2]]))
    assert drawn.ravel().tolist() == [0, 50, 100]
    new = table_like(pd.DataFrame({"x": [50, 101]}), table.columns)
    assert new.values.ravel().tolist() == [50, RULED_OUT]
    with pytest.raises(ValueError, match="has the type 'percent', but holds 101"):
        as_table({"x": [1.5, 101]}, numbers="percent")
