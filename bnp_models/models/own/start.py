"""Keep a learned scale from collapsing while a chain starts.

PyMC starts every element of ``mu ~ Normal(0, tau)`` at 0. Given those ties, tau's density grows
without bound towards 0, and a chain that follows it there never comes back. One cluster that holds
all of a centred table is nearly such a tie, and so is a vector that NUTS has only begun to move.
"""

from collections.abc import Callable, Collection

import numpy as np
from pytensor.tensor import TensorVariable

from bnp_models._pymc.block import Point
from bnp_models.models.own.graph.roles import Roles

HOLD_SHARE, LONGEST_HOLD = 0.1, 30  # Of tuning, and in draws.
COLLAPSE = 10.0  # A rise in the log prior of variables that have not moved.


class Start:
    """Which hyperparameters must wait for the variables below them."""

    def __init__(self, roles: Roles, owned: Collection[TensorVariable]) -> None:
        self.default = roles.point
        self.owned = [roles.part(rv).name for rv in owned]
        self.below = {
            roles.part(rv).name: [roles.part(child).name for child in below]
            for rv in roles.parameters()
            if (below := roles.continuous_children(rv))
        }

    def begin(self, point: Point, tune: int, resuming: bool) -> None:
        """Note where a chain starts."""
        self.first, self.hold = point, min(HOLD_SHARE * tune, LONGEST_HOLD)
        self.held = set() if resuming else self.below.keys() & self.owned

    def waiting(self, point: Point, iteration: int) -> set[str]:
        """Return the variables that may not move yet. One that has moved never waits again."""
        if iteration >= self.hold:
            self.held = {name for name in self.held if _any_at(self.first, point, self.below[name])}
        return self.held

    def repairs(self, point: Point, log_prior: Callable[[Point], float]) -> Point:
        """Return the default start of the scales that a step before ours has already shrunk."""
        tied = [name for name in self.owned if _any_at(self.default, point, [name])]
        defaults = {
            name: self.default[name].copy()
            for name, below in self.below.items()
            if name not in self.owned and set(below).intersection(tied)
        }
        return defaults if log_prior(point) > log_prior(point | defaults) + COLLAPSE else {}


def _any_at(start: Point, point: Point, names: list[str]) -> bool:
    return any(start[name].size and np.array_equal(point[name], start[name]) for name in names)
