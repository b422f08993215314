"""A progress bar that appears only when the work is slow."""

import contextlib
import sys
import threading
from collections.abc import Iterator

from tqdm import tqdm

from bnp_models._jit import telling_of_compiling

DELAY = 2.0  # Seconds.


class Bar(tqdm):
    """A bar that leaves the process as it found it."""

    monitor_interval = 0  # That thread would still be there when PyMC forks.
    _lock = threading.RLock()  # The usual one fixes how `multiprocessing` starts processes.


@contextlib.contextmanager
def progress(what: str, total: int, hidden: bool = False) -> Iterator[Bar]:
    """Show progress in a terminal or a notebook, and keep it out of logs."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    # Where `disable` is not given, tqdm takes it from the variable TQDM_DISABLE.
    hiding = {} if watched and not hidden else {"disable": True}
    form = "{l_bar}{bar}| {elapsed}"
    bar = Bar(desc=what, total=total, delay=DELAY, leave=False, bar_format=form, **hiding)
    with bar, telling_of_compiling(bar.disable, "more of the model"):
        yield bar
