"""Tables whose columns fall into known views."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bnp_models.data.arguments import POSITIVE, PROBABILITY, Seed, check_count, check_number

_TYPES = ("real", "categorical", "binary", "count")
FIDELITY = 0.9  # How often a label is its cluster's own.


def make_views(
    n: int = 1000,
    levels: Sequence[int] = (2, 3, 4),
    columns_per_view: int = 4,
    n_noise: int = 3,
    *,
    separation: float = 3.0,
    mixed: bool = False,
    missing: float = 0.0,
    random_seed: Seed = None,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Draw a table with several independent clusterings of its rows, and some noise columns.

    Parameters
    ----------
    n : int, default 1000
    levels : sequence of int, default (2, 3, 4)
        Each view's number of equally likely clusters.
    columns_per_view, n_noise : int, default 4 and 3
    separation : float, default 3
        The gap between neighbouring clusters in a real or count column, in standard deviations.
    mixed : bool, default False
        Whether the columns are real, categorical, binary and counts in turn, or all real.
    missing : float, default 0
        The chance that a cell is missing.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    data : pandas.DataFrame
    truth : dict
        ``z``, rows by views, and ``view``, each column's view or -1 for noise.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> table, truth = bnp.datasets.make_views(100, (2, 3), 4, 2, random_seed=1)
    >>> table.shape, truth["z"].shape
    ((100, 10), (100, 2))
    """
    rng, n = np.random.default_rng(random_seed), check_count("n", n)
    sizes = [check_count("Each of levels", k, 2) for k in levels]
    width = check_count("columns_per_view", columns_per_view)
    n_noise = check_count("n_noise", n_noise, 0)
    gap = check_number("separation", separation, POSITIVE)
    z, columns = rng.integers(sizes, size=(n, len(sizes))), {}
    places = [(v, j) for v in range(len(sizes)) for j in range(width)]
    places += [(-1, j) for j in range(n_noise)]
    for v, j in places:
        kind = _TYPES[j % len(_TYPES)] if mixed else "real"
        if v >= 0:
            cells = _cells(rng, kind, rng.permutation(sizes[v])[z[:, v]], sizes[v], gap)
        else:
            level = rng.integers(4, size=n) if kind in ("categorical", "binary") else np.ones(n)
            cells = _cells(rng, kind, level, 4, gap)
        columns[f"view{v}_{j}" if v >= 0 else f"noise_{j}"] = cells
    data = pd.DataFrame(columns)
    data = data.mask(rng.random(data.shape) < check_number("missing", missing, PROBABILITY))
    return data, {"z": z, "view": np.array([v for v, _ in places])}


def _cells(
    rng: np.random.Generator, kind: str, level: np.ndarray, n_levels: int, gap: float
) -> np.ndarray:
    if kind == "real":
        return rng.normal(gap * level)
    if kind == "count":  # A count's square root has a standard deviation of 1/2.
        return rng.poisson((1 + gap / 2 * level) ** 2)
    n_labels = 2 if kind == "binary" else max(n_levels, 3)
    slip = (rng.random(len(level)) > FIDELITY) * rng.integers(1, n_labels, len(level))
    label = (level + slip) % n_labels
    return label if kind == "binary" else np.char.add("level ", label.astype(str))
