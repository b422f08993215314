"""A check for models that measure every column on one scale."""

import numpy as np

from bnp_models.data.table import Table
from bnp_models.data.text import quoted
from bnp_models.errors import DataWarning, warn

DOMINANCE = 10  # A gap this wide between columns' standard deviations gets a warning.


def warn_if_dominated(table: Table, remedy: str) -> None:
    """Warn if a few columns vary far more than the others."""
    sd = np.nanstd(table.values, axis=0)
    order = np.argsort(-sd)[: np.count_nonzero(sd > 1e-12 * sd.max())]
    gaps = np.flatnonzero(sd[order[:-1]] > DOMINANCE * sd[order[1:]])
    if len(table.rows) >= 10 and len(gaps) and gaps[0] < len(order) / 2:
        large, small = ([table.names[j] for j in part] for part in np.split(order, gaps[:1] + 1))
        warn(
            f"The spread of {quoted(large)} is over {DOMINANCE} times that of {quoted(small)}. The "
            f"model has one noise scale, so it will fit only the former. Pass {remedy}.",
            DataWarning,
        )
