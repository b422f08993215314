"""Caps that the user did not choose: as soon as a draw fills one, they double for a new run."""

import logging
from collections import Counter
from collections.abc import Sequence

import pymc as pm
from pymc.sampling.parallel import Draw

from bnp_models._pymc.block import BlockStep
from bnp_models._pymc.builder import descriptions
from bnp_models._pymc.remaking import default_caps, remake
from bnp_models.results.description import Description
from bnp_models.sampling.memory import bytes_per_draw

MOST_BYTES = 4e9  # Of the stored draws, beyond which caps do not grow.
FULL_IN_TUNING = 5  # A chain with so many full draws, well after its search, need not go on.


class GrownError(Exception):
    """The model has larger caps now, so its run must begin again."""


class Growth:
    """Watches the draws of `steps`, which are all of ours in a run that stores `n_draws`."""

    def __init__(
        self, model: pm.Model, steps: Sequence[BlockStep], n_draws: int, quiet: bool
    ) -> None:
        self.model, self.steps, self.n_draws, self.quiet = model, steps, n_draws, quiet
        self.has_tried, self.n_full = False, Counter[int]()
        self.settled = 2 * max((step.sampler.schedule.most for step in steps), default=0)

    def __call__(self, draw: Draw) -> None:
        """Raise `GrownError` if this draw fills a default cap, and the model could grow."""
        if self.has_tried or (draw.tuning and draw.draw_idx < self.settled):
            return
        codes = [stats["cap_reached"] for stats in draw.stats if "cap_reached" in stats]
        if not any(map(BlockStep.is_default_cap, self.steps, codes)):
            return
        self.n_full[draw.chain] += 1
        if draw.tuning and self.n_full[draw.chain] < FULL_IN_TUNING:
            return
        # All grow, so that the outcome does not depend on which chain came first.
        self.has_tried = True
        grown = [self._double(each) for each in descriptions(self.model)]
        if any(grown):
            raise GrownError

    def _double(self, described: Description) -> bool:
        caps = {cap: 2 * size for cap, size in default_caps(self.model, described).items()}
        grown = bool(caps) and remake(self.model, described, caps, self._fits)
        if grown and not self.quiet:
            sizes = ", ".join(f"{cap}={size}" for cap, size in caps.items())
            logging.getLogger("pymc").info(f"A default cap is full. Starting again with {sizes}.")
        return grown

    def _fits(self, model: pm.Model) -> bool:
        return self.n_draws * bytes_per_draw(model, model.unobserved_RVs) <= MOST_BYTES
