"""Optimistic concurrency control (Pan, Gonzalez, Jegelka, Broderick and Jordan, 2013).

A pass over the data runs in epochs. Within one, every block assigns its rows against the same
components and *proposes* the rows that those do not explain. One validator then takes the proposals
in row order, and opens a component only for those that the components just opened do not explain
either. The outcome is that of a serial pass in which each epoch's proposed rows come last.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from rich.console import Console
from rich.progress import Progress

from bnp_models.mad_bayes.rows import Rows

ROWS_WORTH_PROGRESS = 5_000_000


class Pass(Protocol):
    """One pass's running totals, and the components as they stand."""

    components: np.ndarray
    opened: int

    def work(self, block: int) -> tuple[Any, ...]:
        """Return the arguments that `assign` takes for a block, after its rows."""

    @staticmethod
    def assign(x: np.ndarray, *arguments: Any) -> tuple[Any, ...]:
        """A worker's job: return a block's totals, and last its proposals."""

    def accept(self, results: list[tuple[Any, ...]]) -> None:
        """The validator's job: add an epoch's totals, and settle its proposals."""

    def objective(self) -> float:
        """Return the objective of the assignments just made."""

    def improved(self) -> np.ndarray:
        """Return components that fit those assignments better."""


def run_pass[P: Pass](rows: Rows, state: P, advance: Callable[[int], None] = lambda _: None) -> P:
    """Assign every row once. `advance` is told how many rows each epoch had."""
    for blocks in rows.epochs():
        state.accept(rows.map(state.assign, [(block, *state.work(block)) for block in blocks]))
        advance(int(rows.sizes[blocks].sum()))
    return state


def descend[P: Pass](
    rows: Rows,
    begin: Callable[[np.ndarray, bool], P],
    components: np.ndarray,
    max_iter: int,
    tol: float,
    verbose: bool | None = False,
) -> tuple[P, list[float]]:
    """Alternate passes and updates. ``begin(components, may_open)`` starts a pass.

    The pass that is returned opened nothing, so its assignments follow from its components alone.
    """
    show = rows.lazy or len(rows) >= ROWS_WORTH_PROGRESS if verbose is None else verbose
    bar = Progress(console=Console(stderr=True), transient=verbose is None) if show else None
    history: list[float] = []
    kept: tuple[P, int] | None = None

    def one_pass(may_open: bool) -> P:
        if bar is None:
            return run_pass(rows, begin(components, may_open))
        label = f"Pass {len(history) + 1}, {len(components)} components"
        with bar:
            task = bar.add_task(label, total=len(rows))
            state = run_pass(rows, begin(components, may_open), lambda n: bar.advance(task, n))
        bar.remove_task(task)
        return state

    for iteration in range(max_iter):
        state = one_pass(iteration < max_iter - 1)
        objective = state.objective()
        if history and objective > history[-1]:
            # Rounding, or rows that did not try every subset of many features. Discard this pass,
            # or else the earlier ones whose assignments cannot be found again.
            if kept is not None and kept[0].objective() <= objective:
                return kept[0], history[: kept[1]]
            history = [value for value in history if value >= objective]
        history.append(objective)
        components = state.improved()
        if not state.opened:
            kept = state, len(history)
            stalled = len(history) > 1 and history[-2] - objective <= tol * objective
            same = len(components) == len(state.components)
            if same and (stalled or np.array_equal(components, state.components)):
                break
    return state, history


class PenaltyTooSmallError(ValueError):
    """Nearly every row would open a component."""


def too_small(penalty: float, limit: int, noun: str) -> ValueError:
    """Return the error for a penalty that opens a component for nearly every row."""
    return PenaltyTooSmallError(
        f"penalty={penalty:g} is too small: it opens more than {limit} {noun}. Raise max_{noun} "
        "if you want that many, or pass a larger penalty. It is in squared data units, and is "
        "chosen from the data if left out."
    )
