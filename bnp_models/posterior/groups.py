"""The groups of a hierarchical mixture's result."""

import numpy as np
import pandas as pd

from bnp_models.inputs.table import Table
from bnp_models.posterior.axes import columns_of
from bnp_models.posterior.result import Component


def is_grouped(part: Component) -> bool:
    """Tell whether the rows come in groups."""
    return "group_column" in part.spec


def row_groups(part: Component) -> Table:
    """Return each row's group, as a table of one column."""
    if not is_grouped(part):
        raise ValueError(f"This needs the result of hdp_mixture, not of {part.kind}.")
    codes = np.array(part.flat("groups")[0], float)
    return Table(codes[:, None], columns_of(part.spec, "group_column"), part.rows)


def group_counts(groups: Table, z: np.ndarray, n_slots: int) -> np.ndarray:
    """Count the rows of each group in each slot."""
    cells, n_groups = groups.values[:, 0].astype(int) * n_slots + z, len(groups.columns[0].levels)
    return np.bincount(cells, minlength=n_groups * n_slots).reshape(n_groups, n_slots)


def rows_by_group(part: Component, labels: np.ndarray) -> pd.DataFrame:
    """Count the rows of each group in each of these clusters."""
    groups = row_groups(part)
    counts = group_counts(groups, labels, labels.max() + 1)
    index = pd.Index(groups.columns[0].levels, name=groups.names[0])
    return pd.DataFrame(counts, index).rename_axis(columns="cluster")
