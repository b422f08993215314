"""What surrounds a run: whether its trace fits in memory, and Ctrl-C."""

import contextlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import psutil

COPIES = 2  # PyMC gathers the chains' draws into one new array.
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """Return the bytes that this process may still take."""
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # No container, or one with no limit.
        free = min(free, int(CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free


def require_memory(
    model: Any, chains: int, draws: int, tune: int, thin: int, earlier: int = 0
) -> None:
    """Refuse a run whose draws could not be kept, and joined to some `earlier` ones."""
    per_draw = sum(
        math.prod(n or 1 for n in variable.type.shape) * np.dtype(variable.dtype).itemsize
        for variable in model.unobserved_RVs
    )
    needed, free = (COPIES * draws + earlier) * chains * per_draw, available_memory()
    if needed > free:
        most = max(int((0.7 * free / (chains * per_draw) - earlier) / COPIES), 0)
        factor = math.ceil(draws / max(most, 1))
        same_work = f"draws={most}, thin={thin * factor}"
        same_work += f", tune={math.ceil(tune / factor)}" * (tune > 0)
        advice = f"Use {same_work}, which does the same work" if most else "Use fewer rows"
        raise MemoryError(
            f"{chains} chains of {draws:,} draws would need {needed / 1e9:,.1f} GB, and "
            f"{free / 1e9:.1f} GB is free. {advice}; or lower the model's caps."
        )


class Watcher:
    """A callback for ``pm.sample`` that frees the tuning draws and ends the run on request."""

    def __init__(self, callback: Any, forget_tuning: bool) -> None:
        self.callback, self.forget_tuning, self.interrupted = callback, forget_tuning, False

    def __call__(self, trace: Any, draw: Any) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        if self.callback is not None:
            self.callback(trace=trace, draw=draw)
        elif self.forget_tuning and draw.tuning and draw.draw_idx % 10 == 9:
            # PyMC would hold them until the end, and then drop them.
            trace.samples = {name: np.empty_like(array) for name, array in trace.samples.items()}

    def interrupt(self) -> None:
        """End every chain at its next draw."""
        self.interrupted = True
