"""Lay a table and its families out as the flat arrays that kernels work on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bnp_models.compiling import address_of
from bnp_models.families.blocks import LAYOUT, Blocks
from bnp_models.families.family import SIGNATURES, Family, Kernels, shape_of
from bnp_models.inputs.table import Column


class Group(NamedTuple):
    """The columns of a table that one family models, and their positions in it."""

    family: type[Family]
    columns: tuple[Column, ...]
    positions: tuple[int, ...]

    def hyper_name(self, hyper: str) -> str:
        """Return the name that one of the family's hyperparameters has in a model."""
        return f"{self.family.column_type}_{hyper}"


class Likelihood:
    """A table's `Blocks`, and where each named hyperparameter and atom lies in them.

    Parameters
    ----------
    groups : sequence of Group
        The families, which together cover the table's columns.
    values : ndarray
        The cells, rows by columns.
    predicting : bool
        Whether to compile `draw_cells` and `log_density`, which sampling does not need.
    """

    def __init__(
        self, groups: Sequence[Group], values: np.ndarray, predicting: bool = False
    ) -> None:
        self._unused = set() if predicting else {"draw_cells", "log_density"}
        self.order = [position for group in groups for position in group.positions]
        self.hyper_index: dict[str, np.ndarray] = {}
        self.atom_index: dict[str, np.ndarray] = {}
        self.carrier_hypers = {g.hyper_name(h) for g in groups for h in g.family.carrier_hypers}
        self._families: list[type[Family]] = []
        self._ranges: list[tuple[int, ...]] = []
        self._ends = dict.fromkeys(("x", "prior", "stats", "atom"), 0)
        for group in groups:
            self._place(group)
        self.n_stats, self.n_atom = self._ends["stats"], self._ends["atom"]
        self._prior = np.zeros(self._ends["prior"])
        self._x = np.ascontiguousarray(values.T[self.order], dtype=float)
        self._origin = np.nansum(self._x, axis=1) / np.maximum((self._x == self._x).sum(axis=1), 1)
        for x_from, x_to, _, prior_to, *_ in self._ranges:
            self._prior[prior_to - (x_to - x_from) : prior_to] = self._origin[x_from:x_to]
        self._blocks: Blocks | None = None

    def _take(self, part: str, length: int) -> np.ndarray:
        self._ends[part] += length
        return np.arange(self._ends[part] - length, self._ends[part])

    def _place(self, group: Group) -> None:
        family = group.family
        named = [("prior", name, dims) for name, dims in family.hypers().items()]
        named += [("atom", name, dims) for name, dims in family.atoms.items()]
        pieces: list[list[np.ndarray]] = [[] for _ in named]
        for columns in [group.columns] if family.joint else [(c,) for c in group.columns]:
            starts = dict(self._ends)
            for piece, (part, _, dims) in zip(pieces, named, strict=True):
                piece.append(self._take(part, math.prod(shape_of(dims, columns))))
            self._take("prior", len(columns))  # The origins.
            self._take("x", len(columns))
            self._take("stats", family.n_stats(columns))
            self._families.append(family)
            self._ranges.append(tuple(end for p in starts for end in (starts[p], self._ends[p])))
        for piece, (part, name, dims) in zip(pieces, named, strict=True):
            index = np.concatenate(piece).reshape(shape_of(dims, group.columns))
            if part == "prior":
                self.hyper_index[group.hyper_name(name)] = index
            else:
                self.atom_index[name] = index

    def positions(self, hyper: str, ndim: int) -> np.ndarray:
        """Return where a hyperparameter lies. A number or vector for a matrix is its diagonal."""
        index = self.hyper_index[hyper]
        return np.diag(index) if index.ndim == 2 and ndim < 2 else index

    def set(self, hyper: str, value: ArrayLike) -> None:
        """Set a hyperparameter."""
        self._prior[self.positions(hyper, np.ndim(value))] = value

    def get(self, hyper: str, ndim: int) -> np.ndarray:
        """Return a hyperparameter's current value."""
        return self._prior[self.positions(hyper, ndim)]

    @property
    def blocks(self) -> Blocks:
        """The arrays for the kernels. The first use compiles the families or loads them."""
        if self._blocks is None:
            layout = np.zeros(len(self._ranges), LAYOUT)
            joint_missing = np.zeros(self._x.shape, bool)
            for b, (family, ranges) in enumerate(zip(self._families, self._ranges, strict=True)):
                cells = slice(ranges[0], ranges[1])
                joint_missing[cells] = family.joint & np.isnan(self._x[cells])
                unused = self._unused | (set() if joint_missing[cells].any() else {"fill"})
                layout[b] = (*ranges, *_addresses(family.kernels, unused))
            incomplete = joint_missing.any(axis=0)
            filled = self._x
            if incomplete.any():
                filled = np.where(joint_missing, self._origin[:, None], self._x)
            self._blocks = Blocks(layout, self._prior, self._x, filled, incomplete)
        return self._blocks

    def reset(self) -> None:
        """Forget the cells that were drawn, so that one chain leaves nothing to the next."""
        self._blocks = None

    def __getstate__(self) -> dict[str, object]:
        # Addresses mean nothing in another process.
        return self.__dict__ | {"_blocks": None}


def _addresses(kernels: Kernels, unused: set[str]) -> list[int]:
    named = zip(Kernels._fields, kernels, SIGNATURES, strict=True)
    return [address_of(own, sign) if own and name not in unused else 0 for name, own, sign in named]
