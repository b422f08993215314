"""Tables, warnings and errors in the terminal. Users' text is never read as markup."""

import contextlib
import itertools
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import typer
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bnp_models import interrupts
from bnp_models.data.text import printable, shortened

if TYPE_CHECKING:
    from bnp_models.report.files import Folder
    from bnp_models.report.findings import Listing

MOST_ROWS = 25
WIDEST_CELL = 60


class Stopped(BaseException):
    """Ctrl-C, in a form that PyMC does not take as a request for a shorter run."""


def console(stderr: bool = False) -> Console:
    """Return a console for the current output stream."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _shown(text: object) -> str:
    """Spell out what the terminal would act on, or could not encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "", stderr: bool = False, **options: Any) -> None:
    """Print one line."""
    console(stderr).print(_shown(text), **options)


def show(listing: "Listing") -> None:
    """Print a table, in several pieces if it is wider than the terminal."""
    from bnp_models.report.words import readable

    out, frame = console(), listing.table.head(MOST_ROWS)
    out.print(f"\n{listing.title}", style="bold")
    say(listing.explanation, soft_wrap=False)
    index = [str(frame.index.name or ""), *map(_shown, frame.index)]
    pieces, room = [], 0
    for name, cells in frame.items():
        column = [_shown(shortened(str(name), WIDEST_CELL)), *(_shown(readable(c)) for c in cells)]
        width = max(map(cell_len, column)) + 3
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
        out.print(table, soft_wrap=False)
    if len(listing.table) > MOST_ROWS or len(pieces) > 6:
        out.print("The report has the whole table.")


@contextlib.contextmanager
def plain_messages(on_ctrl_c: type[BaseException] = KeyboardInterrupt) -> Iterator[list[str]]:
    """Print warnings and input errors as single sentences, and collect the warnings."""
    seen: list[str] = []
    interrupts.terminated.clear()

    def show_warning(message: object, *_: object, **__: object) -> None:
        if str(message) not in seen:
            seen.append(str(message))
            say(f"Warning: {message}", stderr=True, style="yellow")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning
        try:
            with interrupts.at_a_safe_point(on_ctrl_c):
                yield seen
        except (ValueError, TypeError, OSError, MemoryError) as error:
            say(f"Error: {error}", stderr=True, style="red")
            raise typer.Exit(1) from None
        except (KeyboardInterrupt, Stopped) as interrupt:
            say(str(interrupt) or "Stopped.", stderr=True)
            raise typer.Exit(143 if interrupts.terminated.is_set() else 130) from None


@contextlib.contextmanager
def telling_what_is_saved(folder: "Folder") -> Iterator[None]:
    """If the block ends early, say which files it has left."""
    try:
        yield
    except BaseException:
        for place, files in itertools.groupby(folder.saved, lambda file: file.parent):
            say(f"Saved in {place}: {', '.join(file.name for file in files)}.", stderr=True)
        raise
