"""A search for clusters or features, for the start of tuning only. It is not a valid move.

An atom drawn from a wide prior seldom suits any row, so a chain finds new groups slowly. `sow`
fits an atom to one row, and every row that prefers it joins. Merges remove the clusters that this
adds in excess. Features that only repeat others have no such move, so `prune` tries doing without,
and `recombine` undoes a pair of which one corrects the other. Now and then `refactor` replaces
all features at once.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from bnp_models.models.own.moves.sweep import ATOMS, FAST, REORDER, Sweeper
from bnp_models.models.own.moves.target import State

CANDIDATE_ROWS = 5  # The seed is the worst explained of this many.
NUDGE = 1e-3  # In units of the prior's spread.
ROUNDS = 3
UPDATES_PER_FIT = 3


class Search:
    """The search's moves, on any state."""

    def __init__(self, rng: np.random.Generator, sweeper: Sweeper) -> None:
        # A new atom has far to go, so slices take the prior's width.
        frame = sweeper.frame._replace(gain=np.zeros_like(sweeper.frame.gain))
        self.sweeper = replace(sweeper, frame=frame, tally=sweeper.tally.copy())
        self.gain = np.maximum(sweeper.frame.gain.mean(0).ravel(), 1)
        self.rng, self.target, self.blank = rng, sweeper.target, sweeper.target.first_label

    def add_binary(self, state: State) -> None:
        """Look for one more binary feature."""
        if state.z.any(0).sum() > 1:
            self.recombine(state)
        # No valid move undoes a feature fitted to one row's noise, so it must earn its place.
        trial = state.copy()
        self.sow(trial)
        self._keep_if_better(state, trial, sweeps=1)

    def refactor(self, state: State, trials: Iterable[State]) -> None:
        """Try other features that give each row nearly the same sum of atoms."""
        for trial in filter(self._possible, trials):
            self._keep_if_better(state, trial, sweeps=2)

    def _possible(self, state: State) -> bool:
        return bool(np.isfinite(self.target.total(state)))

    def _keep_if_better(self, state: State, trial: State, sweeps: int, slack: float = 0) -> bool:
        for _ in range(sweeps):
            self.sweeper.redraw_empty(trial)
            self.sweeper.make(self.rng, trial, FAST)
        if better := self._score(trial) > self._score(state) - slack:
            state.assign(trial)
        return better

    def recombine(self, state: State) -> None:
        """Flip one binary feature in the rows that hold another. Keep that if it fits as well."""
        active = np.flatnonzero(state.z.any(0))
        held = state.z[:, active]
        # Real features are seldom nested or disjoint, so those are the pairs to try.
        inside = held.T @ held / held.sum(0)
        suspicion = (np.abs(2 * inside - 1) ** 4 + 0.01) * held.sum(0) * (1 - np.eye(len(active)))
        pair = self.rng.choice(suspicion.size, p=suspicion.ravel() / suspicion.sum())
        (f, g), trial = active[list(divmod(pair, len(active)))], state.copy()
        trial.z[:, f] ^= trial.z[:, g]
        if self._possible(trial):
            for each in [g, g, g, f] * ROUNDS:
                self.sweeper.make(self.rng, trial, ATOMS, each)
            # The same fit under a worse prior is progress too: `prune` may then drop a feature.
            self._keep_if_better(state, trial, sweeps=1, slack=len(state.z) / 3)

    def prune(self, state: State) -> None:
        """Drop one feature, let the others make up for it, and keep the result if it is better."""
        trial = state.copy()
        trial.z[:, self.rng.choice(np.flatnonzero(state.z.any(0)))] = 0
        for attempt in range(ROUNDS * self._possible(trial)):
            if attempt:
                self.sow(trial)
            if self._keep_if_better(state, trial, sweeps=1):
                return

    def _score(self, state: State) -> float:
        """Approximate the log posterior of some features, with BIC's penalty for the atoms.

        A table's penalty also counts how much wider the prior is than one row's likelihood.
        Otherwise one restaurant with a table for each combination would beat several.
        """
        total, numbers = self.target.likelihood(state), state.atoms[0, 0].size
        for f in np.flatnonzero(state.z.any(0)).tolist():
            sizes, d = np.bincount(state.z[:, f])[self.blank :], self.sweeper.prior.discount
            weights = self.sweeper.weights(state.z, f)
            if self.blank:
                total += np.log(weights[: sizes[0]]).sum()
                total -= numbers / 2 * np.log1p(sizes).sum()
            else:
                joining = gammaln(sizes - d).sum() - gammaln(len(state.z) - d)
                total += np.log(weights[: len(sizes)]).sum() + joining
                total -= np.log1p(np.outer(sizes, self.gain)).sum() / 2
        return total

    def _free_place(self, state: State) -> tuple[int, int] | None:
        """Return a feature, and a label of it that no row has."""
        z, n_labels = state.z, state.atoms.shape[1]
        used, unused = np.flatnonzero(z.any(0)), np.flatnonzero(~z.any(0))
        if self.blank:
            return (int(self.rng.choice(unused)), 1) if len(unused) else None
        # As likely a new restaurant as a new table in any one of the others.
        f = self.rng.choice([*used, *unused[:1]])
        free = np.setdiff1d(np.arange(n_labels), z[:, f])
        has_room = self.sweeper.weights(z, f)[n_labels - len(free)]
        return (f, int(self.rng.choice(free))) if has_room else None

    def _with_label(self, state: State, f: int, label: int) -> np.ndarray:
        """Return each row's log likelihood if it had this label."""
        trial = state._replace(z=state.z.copy())
        trial.z[:, f] = label
        return self.target.by_row(trial)

    def sow(self, state: State) -> None:
        """Open one table or feature around a poorly explained row, if there is room."""
        if (place := self._free_place(state)) is None:
            return
        self.sweeper.redraw_empty(state)
        (f, label), trial = place, state.copy()
        rows = self.rng.integers(len(state.z), size=CANDIDATE_ROWS)
        seed = rows[np.argmin(self.target.by_row(state)[rows])]
        if not self.blank and self.rng.random() < 0.5:  # Otherwise label 0 has no atom to halve.
            self._halve(trial, f, state.z[seed, f], label)
        trial.z[seed, f] = label
        if not self._possible(trial):
            return
        for _ in range(ROUNDS):
            for _ in range(UPDATES_PER_FIT):
                self.sweeper.make(self.rng, trial, ATOMS, f)
            staying = self.target.by_row(trial._replace(z=state.z))
            joins = self._with_label(trial, f, label) > staying
            trial.z[:, f] = np.where(joins, label, state.z[:, f])
            trial.z[seed, f] = label
        if self._possible(trial):
            state.assign(trial)
            self.sweeper.make(self.rng, state, REORDER, f)

    def _halve(self, state: State, f: int, old: int, new: int) -> None:
        """Give a table a slightly different twin, and the rows that prefer it.

        One row says too little about an atom that has a scale of its own to attract any others.
        """
        axes = self.sweeper.frame.axes
        nudge = np.einsum("cd,cdi->ic", self.rng.normal(0, NUDGE, axes.shape[:2]), axes)
        state.atoms[f, new] = state.atoms[f, old] + nudge
        leaves = self._with_label(state, f, new) > self._with_label(state, f, old)
        state.z[(state.z[:, f] == old) & leaves, f] = new
