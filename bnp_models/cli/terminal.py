"""Tables, warnings and errors in the terminal. Users' text is never read as markup."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from bnp_models.report.findings import Listing

MOST_LINES = 25


def console(stderr: bool = False) -> Console:
    """Return a console for the current output stream."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def show(listing: "Listing") -> None:
    """Print a table, in several pieces if it is wider than the terminal."""
    from bnp_models.report.findings import readable

    out, frame = console(), listing.table.head(MOST_LINES)
    out.print(f"\n{listing.title}", style="bold")
    out.print(listing.explanation, soft_wrap=False)
    index = [str(frame.index.name or ""), *map(str, frame.index)]
    pieces, room = [], 0
    for name, cells in frame.items():
        column = [str(name), *map(readable, cells)]
        width = max(map(len, column)) + 3
        if width > room:
            pieces.append([index])
            room = out.width - max(map(len, index)) - 2
        pieces[-1].append(column)
        room -= width
    for columns in pieces[:6]:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for j, column in enumerate(columns):
            table.add_column(Text(column[0]), justify="right" if j else "left", overflow="fold")
        for row in list(zip(*columns, strict=True))[1:]:
            table.add_row(*map(Text, row))
        out.print(table)
    if len(listing.table) > MOST_LINES or len(pieces) > 6:
        out.print("The report has the whole table.")


@contextlib.contextmanager
def plain_messages() -> Iterator[list[str]]:
    """Print warnings and input errors as single sentences, and collect the warnings."""
    seen: list[str] = []

    def show_warning(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.append(str(message))
            console(stderr=True).print(f"Warning: {message}", style="yellow")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning
        try:
            yield seen
        except (ValueError, TypeError, OSError, MemoryError) as error:
            console(stderr=True).print(f"Error: {error}", style="red")
            raise typer.Exit(1) from None
