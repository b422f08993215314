"""How many processes to sample with."""

import math
import os
import sys
from typing import Any

CELLS_WORTH_SPAWNING = 20_000


def default_cores(model: Any, chains: int) -> int | None:
    """Use every core where workers start at once, and one where starting outlasts a small fit."""
    if sys.platform == "linux" and sys.version_info < (3, 14):  # Workers are forked.
        return min(chains, len(os.sched_getaffinity(0)))
    cells = sum(math.prod(n or 1 for n in rv.type.shape) for rv in model.observed_RVs)
    return 1 if cells < CELLS_WORTH_SPAWNING else None
