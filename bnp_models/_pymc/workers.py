"""The processes that chains run in: how many, and how they end."""

import contextlib
import math
import multiprocessing
import os
import sys
import threading
import types
from collections.abc import Iterator
from multiprocessing.context import BaseContext

import pymc as pm

from bnp_models._jit import usable_cores
from bnp_models._pymc.graph import shapes_of
from bnp_models._pymc.pymc_internals import in_worker

CELLS_WORTH_SPAWNING = 20_000


def choose_cores(
    model: pm.Model, chains: int, cores: int | None, context: str | BaseContext | None = None
) -> int:
    """Use every core by default, but one where starting workers would outlast a small fit."""
    if multiprocessing.current_process().daemon:  # A pool's worker may not start processes.
        return 1
    if cores is not None:
        return cores
    cells = sum(map(math.prod, shapes_of(model, model.observed_RVs).values()))
    worth_it = _start_method(context) == "fork" or cells >= CELLS_WORTH_SPAWNING
    return min(chains, usable_cores()) if worth_it else 1


def _start_method(context: str | BaseContext | None) -> str:
    if context is not None:
        return context if isinstance(context, str) else context.get_start_method()
    if sys.platform in ("darwin", "win32"):  # PyMC never forks there.
        return "spawn"
    chosen = multiprocessing.get_start_method(allow_none=True)
    return chosen or multiprocessing.get_all_start_methods()[0]


@contextlib.contextmanager
def script_hidden(context: str | BaseContext | None = None) -> Iterator[None]:
    """Keep workers from running the user's script again, which hangs unless it has a main guard.

    A spawned worker imports whatever ``__main__`` names as its source. It needs nothing from
    there, since PyMC sends the script's functions by value, as it does a notebook's.
    """
    script = sys.modules["__main__"]
    source = getattr(script, "__file__", None) or getattr(script, "__spec__", None)
    with contextlib.ExitStack() as stack:
        if source and _start_method(context) != "fork":
            sys.modules["__main__"] = copy = types.ModuleType("__main__")
            stack.callback(sys.modules.__setitem__, "__main__", script)
            vars(copy).update(vars(script), __spec__=None, __file__=None)
        yield


def end_with_parent() -> None:
    """In one of PyMC's workers, exit when the parent does. A killed one cannot tell them to."""
    parent = multiprocessing.parent_process()
    if parent and in_worker():

        def wait() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=wait, daemon=True).start()
