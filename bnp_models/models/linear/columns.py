"""Bookkeeping for the design columns that one row holds alone. Nothing here is random."""

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models.models.linear.design import BLANK, NEW, ONES, Design
from bnp_models.moves.features.state import Structure, set_feature
from bnp_models.moves.partitions.state import first_empty


@lean
def _copy_column(design: Design, t: int, source: int) -> None:
    """Make column `t` a copy of the column of ones, or with source NEW an empty one."""
    design.sizes[t] = design.sizes[source]
    for other in range(len(design.gram)):
        design.gram[t, other] = design.gram[other, t] = design.gram[source, other]
    if len(design.gram):
        design.gram[t, t] = design.sizes[source]
    for j in range(design.cross.shape[1]):
        design.cross[t, j] = design.cross[source, j]


@inlined
def close_private(design: Design, row: int, slots: np.ndarray) -> tuple[int, int]:
    """Free the columns that only a row just taken out was using.

    Return the number of its tables in restaurants that stay active, and of features that close.
    """
    n_tables = n_features = 0
    for slot in slots:
        t, members = np.int64(design.column[row, slot]), design.members[slot]
        if t == BLANK or design.sizes[t]:
            continue
        _copy_column(design, t, np.int64(NEW))
        design.column[row, slot] = NEW
        design.n_members[slot] -= 1
        for k in range(design.n_members[slot]):
            if members[k] == t:
                members[k] = members[design.n_members[slot]]
        if design.n_members[slot] > 1:
            n_tables += 1
        else:
            _copy_column(design, np.int64(members[0]), np.int64(NEW))
            design.n_members[slot], n_features = 0, n_features + 1
    return n_tables, n_features


@lean
def _free_column(design: Design, after: int) -> int:
    return after + 1 + first_empty(design.sizes[after + 1 :])


@lean
def open_private(design: Design, row: int, n_features: int) -> None:
    """Give columns to a row's new tables, and to `n_features` features that it holds alone."""
    t = np.int64(NEW)
    for slot, n_members in enumerate(design.n_members):
        if n_members and design.column[row, slot] == NEW:
            design.members[slot, n_members] = design.column[row, slot] = t = _free_column(design, t)
            design.n_members[slot] += 1
    for _ in range(n_features):
        slot, others = first_empty(design.n_members), np.int64(BLANK)
        if design.n_blank == 0:  # The other rows need a value with an effect.
            others = t = _free_column(design, t)
            _copy_column(design, others, np.int64(ONES))
        for other_row in range(len(design.column)):
            design.column[other_row, slot] = others
        design.column[row, slot] = t = _free_column(design, t)
        design.members[slot, 0], design.members[slot, 1], design.n_members[slot] = others, t, 2


@compiled
def read_back(design: Design, structure: Structure) -> None:
    """Store a design as labels."""
    labels = np.empty(len(design.column), np.int32)
    for slot, n_members in enumerate(design.n_members):
        if n_members or structure.n_values[slot]:
            for row in range(len(labels)):
                labels[row] = design.column[row, slot] - BLANK if n_members else 0
            set_feature(structure, slot, labels)
