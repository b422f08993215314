"""``bnp-models compile``: fill the store of kernels, so that no first fit waits."""

import multiprocessing
from collections.abc import Iterator
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from bnp_models.cli.terminal import Stopped, console, plain_messages, say


def compile_kernels(
    cores: Annotated[int | None, typer.Option(min=1, help="Default: all.")] = None,
) -> None:
    """Compile every model's sampler and queries now. It takes a few minutes, once."""
    from bnp_models._jit import store, usable_cores

    with plain_messages(on_ctrl_c=Stopped):
        if not store.is_writable():
            raise ValueError(
                f"Kernels cannot be kept in {store.folder()}. Set NUMBA_CACHE_DIR to a folder that "
                "you can write to."
            )
        from bnp_models.cli.rehearsal import REHEARSALS

        columns = "Compiling", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console(), transient=True) as bar:
            done = _rehearsed(list(REHEARSALS), cores or usable_cores())
            for name in bar.track(done, len(REHEARSALS)):
                bar.console.print(f"Ready: {name}")
    say(f"The kernels are in {store.folder()}.")


def _rehearsed(names: list[str], cores: int) -> Iterator[str]:
    from concurrent.futures import ProcessPoolExecutor, as_completed

    from bnp_models.cli.rehearsal import rehearse

    if cores == 1:
        yield from map(rehearse, names)
        return
    context, others = multiprocessing.get_context("spawn"), multiprocessing.active_children()
    with ProcessPoolExecutor(min(cores, len(names)), context) as pool:
        try:
            for each in as_completed([pool.submit(rehearse, name) for name in names]):
                yield each.result()
        except BaseException:  # What is finished is in the store, so nothing is lost.
            for worker in set(multiprocessing.active_children()) - set(others):
                worker.kill()
            raise
