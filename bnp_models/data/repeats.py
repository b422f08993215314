"""Tell rows that were copied, as by a join, from rows that tie by chance.

Where rows tie by chance, about as many just miss: they differ by one step in one column. That
holds however the columns depend on each other. Copies have no such near misses.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnp_models.errors import DataWarning, warn

FEWEST_REPEATED = 5  # Different rows. A few can be special, such as all zeros or a default answer.
LEAST_SHARE = 0.05  # Of the rows. Fewer copies hardly move a posterior.
RARE = 0.05  # A row that independent columns would give more often than this ties by chance.
SELDOM = 0.3  # The same bound, for a table in which nearly every row has a copy.
NEARLY_ALL = 0.99
MANY_ROWS = 20
_ODD = np.uint64(0x9E3779B97F4A7C15)


def warn_of_repeats(x: np.ndarray, labelled: Sequence[bool], sampled: float = 1.0) -> None:
    """Warn of copies among the rows of `x`, which are the share `sampled` of a table's."""
    columns = [j for j in range(x.shape[1]) if not _is_identifier(x[:, j])]
    if copies := _count_copies(x, columns, labelled, LEAST_SHARE * sampled):
        warn(
            f"{copies:,} of {len(x):,} {'rows' if sampled == 1 else 'sampled rows'} repeat another "
            "row, far more than chance would give. If a join duplicated them, each copy counts as "
            "new evidence, which adds clusters or features. Keep one of each, as with "
            "drop_duplicates() on the modelled columns.",
            DataWarning,
        )


def _is_identifier(cells: np.ndarray) -> bool:
    """Tell whole numbers that never repeat. They would hide the copies."""
    parts = cells[:1000], cells
    return all(np.array_equal(part, part.round()) and pd.Index(part).is_unique for part in parts)


def _count_copies(x: np.ndarray, columns: list[int], labelled: Sequence[bool], least: float) -> int:
    """Return how many rows repeat an earlier one in `columns`, or 0 if chance explains them."""
    hashes = np.zeros(len(x), np.uint64)
    for j in columns:
        bits = np.where(np.isnan(x[:, j]), np.nan, x[:, j] + 0.0)  # One zero, and one NaN.
        hashes = pd.util.hash_array(hashes * _ODD + pd.util.hash_array(bits))
    group = pd.factorize(hashes)[0]
    copies = np.bincount(group) - 1
    if copies.sum() < least * len(x) or np.count_nonzero(copies) < FEWEST_REPEATED:
        return 0
    first = np.empty(len(copies), np.intp)
    first[group] = np.arange(len(x))
    cells = {j: x[first, j] for j in columns}  # From here on, each different row counts once.
    n_values = {j: len(pd.unique(cells[j])) for j in columns}
    finest = sorted(columns, key=lambda j: -n_values[j])
    # A column that steps through the rows is the join's key, or a design's, and proves nothing.
    steps = [j for j in columns if n_values[j] == len(first) and not _is_continuous(cells[j])]
    if any(_is_rounded(cells[j]) for j in steps):  # The other columns are functions of it.
        return 0
    if steps:
        return _count_copies(x, [j for j in columns if j not in steps], labelled, least)

    key = _key({j: cells[j] for j in finest})
    wholesale = len(first) >= MANY_ROWS and np.mean(copies > 0) >= NEARLY_ALL
    if len(key) == 1:  # Ratios and logarithms of counts also look continuous, yet tie.
        return int(copies.sum()) if wholesale else 0
    if n_values[finest[0]] == len(first):  # Chance ties in it would differ in the second column.
        return int(copies.sum())
    shares = (np.bincount(ranks)[ranks] / len(first) for ranks in key.values())
    expected = len(first) * np.exp(sum(map(np.log, shares)))
    # By chance some rows would have no copy, unless few different rows are possible.
    if wholesale and np.median(expected) < SELDOM:
        return int(copies.sum())
    suspect = (copies > 0) & (expected < RARE)
    if copies[suspect].sum() < least * len(x):
        return 0
    near = _near_misses(key, cells, labelled)
    odd = copies[suspect & ~near]
    beyond_chance = len(odd) >= max(FEWEST_REPEATED, near.sum()) and odd.sum() >= least * len(x)
    return int(copies.sum()) if beyond_chance else 0


def _is_continuous(cells: np.ndarray) -> bool:
    """Tell values that lie on no grid: some two are far closer than most."""
    gaps = np.diff(np.unique(cells[~np.isnan(cells)]))
    return bool(np.median(gaps) > 4 * gaps.min())


def _is_rounded(cells: np.ndarray) -> bool:
    """Tell values that fill a grid finer than the whole numbers."""
    gaps = np.diff(np.unique(cells[~np.isnan(cells)]))
    return bool(np.median(gaps) < min(1.5 * gaps.min(), 1))


def _key(cells: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """Return the ranks in columns that tell the rows apart. Totals and recodings add nothing."""
    key: dict[int, np.ndarray] = {}
    group, n_groups = np.int64(0), 1
    for j, column in cells.items():
        if n_groups == len(column) and len(key) > 1:
            break
        ranks = np.unique(column, return_inverse=True)[1]
        group, found = pd.factorize(group * len(ranks) + ranks)
        # If the first column is enough, a second one counts unless it only rises or falls with it.
        second = len(key) == 1 and n_groups == len(ranks)
        if second:
            along = np.diff(ranks[np.argsort(next(iter(key.values())))])
            second = bool(min(np.sum(along > 0), np.sum(along < 0)) > len(ranks) / 10)
        if len(found) > n_groups or second:
            key[j], n_groups = ranks, len(found)
    return key


def _near_misses(
    key: dict[int, np.ndarray], cells: dict[int, np.ndarray], labelled: Sequence[bool]
) -> np.ndarray:
    """Mark the rows that another one misses by a single label, or by one step of a number."""
    weights = np.random.default_rng(0).integers(2**64, size=len(key), dtype=np.uint64)
    terms = [ranks.astype(np.uint64) * w for ranks, w in zip(key.values(), weights, strict=True)]
    total = np.sum(terms, axis=0)
    near = np.zeros(len(total), bool)
    for (j, ranks), term in zip(key.items(), terms, strict=True):
        others = pd.factorize(total - term)[0]
        order = np.argsort(others * len(ranks) + ranks)
        close = np.diff(others[order]) == 0
        if not labelled[j]:
            # The step can depend on the other columns, as a rate's does on its denominator.
            gaps = np.where(close, np.diff(cells[j][order]), np.nan)
            even = np.isclose(gaps[1:], gaps[:-1], atol=0)
            close &= (np.diff(ranks[order]) == 1) | np.r_[even, False] | np.r_[False, even]
        near[order[1:][close]] = near[order[:-1][close]] = True
    return near
