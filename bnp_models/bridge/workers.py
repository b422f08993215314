"""The processes that chains run in: how many, and how they end."""

import math
import multiprocessing
import os
import sys
import threading
from multiprocessing.context import BaseContext
from pathlib import Path

import pymc as pm

from bnp_models.bridge.graph import shapes_of
from bnp_models.bridge.pymc_internals import in_worker
from bnp_models.compiling import usable_cores

CELLS_WORTH_SPAWNING = 20_000
GUARD = (
    "Where workers are spawned, as on macOS and Windows, each one imports your script. Put its "
    "work under `if __name__ == '__main__':`, or pass cores=1."
)


def choose_cores(
    model: pm.Model, chains: int, cores: int | None, context: str | BaseContext | None = None
) -> int:
    """Use every core by default, but one where starting workers would outlast a small fit."""
    forked = _start_method(context) == "fork"
    unguarded = not forked and _script_is_unguarded()
    if cores is not None:
        if unguarded and min(cores, chains) > 1:
            raise RuntimeError(GUARD)  # Python would wait for ever on a worker that has failed.
        return cores
    cells = sum(map(math.prod, shapes_of(model, model.observed_RVs).values()))
    in_a_pool = multiprocessing.current_process().daemon  # It may not start processes.
    if unguarded or in_a_pool or not (forked or cells >= CELLS_WORTH_SPAWNING):
        return 1
    return min(chains, usable_cores())


def _start_method(context: str | BaseContext | None) -> str:
    if context is not None:
        return context if isinstance(context, str) else context.get_start_method()
    if sys.platform in ("darwin", "win32"):  # PyMC never forks there.
        return "spawn"
    chosen = multiprocessing.get_start_method(allow_none=True)
    return chosen or multiprocessing.get_all_start_methods()[0]


def _script_is_unguarded() -> bool:
    """Tell whether a worker that imported the main script would surely run it all again."""
    script = Path(getattr(sys.modules["__main__"], "__file__", ""))
    imported = script.is_file() and script.name != "__main__.py" and script.suffix != ".pyc"
    return imported and b"__name__" not in script.read_bytes()


def end_with_parent() -> None:
    """In one of PyMC's workers, exit when the parent does. A killed one cannot tell them to."""
    parent = multiprocessing.parent_process()
    if parent and in_worker():

        def wait() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=wait, daemon=True).start()
