"""The sticky HDP-HMM's prior on paths.

States are numbered as they first appear, one sequence after another. Their top-level weights then
come in size-biased order, which is that of stick-breaking. So the k-th state's weight is the share
1 - exp(-stick_k / concentration) of what the earlier ones left, where the sticks are standard
exponentials. Given those, a path has a closed-form probability, and nothing is truncated.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models._pymc import laws
from bnp_models._pymc.recipes import RecipeRV
from bnp_models._pymc.structure import StructureRV
from bnp_models.data.arguments import FINITE, POSITIVE, Domain
from bnp_models.errors import CapWarning, warn
from bnp_models.families.family import TINY, Law
from bnp_models.priors.partitions import in_order_of_appearance
from bnp_models.processes.sticky import in_order, walk

STICKINESS = Domain("0 or more, and finite", low=0, closed=True)


class SticksRV(RecipeRV):
    """A standard exponential for each slot."""

    _print_name = ("Sticks", "\\operatorname{Sticks}")


def sticks_law(inputs: dict[str, TensorVariable]) -> Law:
    """Return their law, given a "rate" of ones."""
    return laws.summed(laws.standard("Exponential", lam=inputs["rate"]))


class StickyRV(StructureRV):
    """Each row's state, given the number of its sequence."""

    name = "sticky_hdp"
    signature = "(n),(k),(),(),()->(n)"
    _print_name = ("StickyHDP", "\\operatorname{StickyHDP}")
    domains = {
        "sequences": FINITE,
        "sticks": POSITIVE,
        "concentration": POSITIVE,
        "transition_concentration": POSITIVE,
        "stickiness": STICKINESS,
    }

    @property
    def caps(self) -> list[tuple[str, int]]:  # type: ignore[override]
        return [("max_clusters", self.slots)]

    def draw(
        self,
        rng: np.random.Generator,
        sequences: np.ndarray,
        sticks: np.ndarray,
        concentration: float,
        transition_concentration: float,
        stickiness: float,
    ) -> np.ndarray:
        (order, starts), z = in_order(sequences), np.empty(self.n, int)
        given = sticks / concentration, float(transition_concentration), float(stickiness)
        z[order] = walk(rng, starts, *given)
        if z.max() == self.slots:
            warn(
                f"The prior wants more than max_clusters={self.slots} states, and the last stands "
                "for the others. Raise max_clusters to see the whole prior.",
                CapWarning,
            )
        return z.clip(max=self.slots - 1)

    def log_probability(self, z: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
        (sequences, sticks, gamma, a, s), slots = parameters, self.slots
        order = pt.argsort(sequences * self.n + pt.arange(self.n))
        valid, z = pt.all((z >= 0) & (z < slots)), pt.clip(z[order], 0, slots - 1)
        before = pt.where(pt.eq(pt.diff(sequences[order]), 0), z[:-1], slots)
        before = pt.concatenate([[slots], before])
        counts = pt.zeros((slots + 1) * slots)[before * slots + z].inc(1.0).reshape((-1, slots))
        sizes, steps, lengths = counts.sum(0), counts[:-1], sticks / gamma
        log_shares = pt.log(-pt.expm1(-lengths))
        log_b = log_shares + lengths - pt.cumsum(lengths)
        weights = pt.maximum(a * pt.exp(log_b), TINY) + s * np.eye(slots)
        total = pt.where(steps > 0, pt.gammaln(weights + steps) - pt.gammaln(weights), 0.0).sum()
        total += (pt.gammaln(a + s) - pt.gammaln(a + s + steps.sum(1))).sum()
        # A state's first step had the weight of all that were unseen, and not just its own.
        total += (counts[-1] * log_b - (sizes > 0) * log_shares).sum()
        return pt.where(valid & in_order_of_appearance(z[None], sizes[None]), total, -np.inf)
