"""Whether a run's draws will fit in memory."""

import contextlib
import math
from pathlib import Path

import numpy as np
import psutil
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.graph import shapes_of

COPIES = 2  # PyMC gathers the chains' draws into one new array.
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """Return the bytes that this process may still take."""
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # No container, or one with no limit.
        free = min(free, int(CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free


def bytes_per_draw(model: pm.Model, stored: list[TensorVariable]) -> int:
    """Return the size of one draw of some variables."""
    shapes = shapes_of(model, stored)
    return sum(math.prod(shapes[each.name]) * np.dtype(each.dtype).itemsize for each in stored)


def require_memory(
    model: pm.Model,
    stored: list[TensorVariable],
    chains: int,
    draws: int,
    tune: int,
    thin: int,
    earlier: int = 0,
) -> None:
    """Refuse a run whose draws could not be kept, and joined to some `earlier` ones."""
    per_draw = bytes_per_draw(model, stored)
    needed, free = (COPIES * draws + earlier) * chains * per_draw, available_memory()
    if needed > free:
        most = max(int((0.7 * free / (chains * per_draw) - earlier) / COPIES), 0)
        factor = math.ceil(draws / max(most, 1))
        same_work = f"draws={most}, thin={thin * factor}"
        if tune > 0:
            same_work += f", tune={math.ceil(tune / factor)}"
        advice = f"Use {same_work}, which does the same work" if most else "Use fewer rows"
        raise MemoryError(
            f"{chains} chains of {draws:,} draws would need {needed / 1e9:,.1f} GB, and "
            f"{free / 1e9:.1f} GB is free. {advice}; or lower the model's caps, or store less "
            "with var_names."
        )
