"""The steps that every sequentially allocated split shares (Dahl, 2003)."""

import math

import numpy as np

from bnp_models._jit import inlined, lean
from bnp_models.moves.draws import shuffle


@lean
def list_members(
    rng: np.random.Generator, z: np.ndarray, i: int, j: int, members: np.ndarray
) -> int:
    """List rows i and j, then the others at their tables in random order. Return how many."""
    members[0], members[1], n = i, j, 2
    first, second = z[i], z[j]
    for row in range(len(z)):
        if z[row] in (first, second) and row != i and row != j:
            members[n] = row
            n += 1
    shuffle(rng, members[2:n])
    return n


@inlined
def choose_side(
    rng: np.random.Generator, prior_odds: float, evidence: float, replay: bool, given: bool
) -> tuple[int, float]:
    """Draw a row's side, or `replay` the `given` one. Return it and its log probability.

    `prior_odds` and the log likelihood ratio `evidence` are those of side 1 against side 0.
    """
    # Bounded odds keep every allocation possible, so q is never zero.
    odds = math.exp(min(max(evidence, -300.0), 300.0)) * prior_odds
    side = given if replay else rng.random() * (1 + odds) < odds
    return int(side), math.log((odds if side else 1.0) / (1 + odds))
