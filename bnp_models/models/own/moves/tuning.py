"""Choose the directions in which atoms and shared numbers move, from the density's curvature.

Curvature comes from finite differences along the present directions, so each round refines the
last, whatever the units. Any choice gives an exact sampler once it is fixed.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from bnp_models.models.own.moves.atoms import Frame
from bnp_models.models.own.moves.relabel import same_density
from bnp_models.models.own.moves.shared import LINE, Lines
from bnp_models.models.own.moves.target import ATOM_PRIOR, LIKELIHOOD, REST, State, Target, terms

PROBE = 1e-2  # The step of a finite difference, in standard deviations.
WIDTH = 6.0  # Of a shared number's first slice, likewise.
MOST_TOGETHER = 40  # Numbers. The cost of a round grows with the square.
MOST_PULLS = 2**24  # Numbers in `Lines.pulls`.
MOST_GROWTH = 10.0  # Of a standard deviation in a round, in case the density is flat just here.
WEAK = 0.3  # A correlation that is not worth the extra evaluations.
ALONE_SHARE = 0.2
WORTHWHILE = 0.8  # Atoms follow a shared number if that leaves this share of its curvature.


class Ridge(NamedTuple):
    """A shared number, and a number of every atom that exactly makes up for it. See `LINE`."""

    number: int
    partner: int
    scales: bool = False
    log_unit: int = -1


def find_ridges(target: Target, state: State) -> list[Ridge]:
    """Return the ridges of the likelihood, found by trial. `state` must have no ties in it."""
    before = target.likelihood(state)

    def level(number: int, partner: int = -1, scales: bool = False, log_unit: int = -1) -> bool:
        trial, step = state.copy(), 0.3
        trial.shared[number] += step
        if partner >= 0:
            values = trial.atoms.reshape(*state.atoms.shape[:2], -1)[:, :, partner]
            unit = np.exp(state.shared[log_unit]) if log_unit >= 0 else 1.0
            values[:] = values * np.exp(-step) if scales else values - step / unit
        return same_density(target.likelihood(trial), before)

    felt, ridges = [i for i in range(len(state.shared)) if not level(i)], list[Ridge]()
    for partner in range(state.atoms[0, 0].size):
        scalings = [Ridge(i, partner, True) for i in felt if level(i, partner, True)]
        units = [-1, *(ridge.number for ridge in scalings)]
        origins = [Ridge(i, partner, False, unit) for i in felt for unit in units if unit != i]
        ridges += [*scalings, *(ridge for ridge in origins if level(*ridge))]
    return ridges


def prior_frame(draw_atoms: Callable[[State], np.ndarray], state: State) -> Frame:
    """Return a frame of the coordinates, each in the typical distance between two prior draws."""
    n_features, n_slots, n_coordinates, n_columns = state.atoms.shape
    spread = np.ones((n_coordinates, n_columns))
    if state.atoms.size:
        repeats = min(math.ceil(100 / (n_features * n_slots)), 20)
        drawn = np.reshape([draw_atoms(state) for _ in range(repeats)], (-1, *spread.shape))
        spread = np.median(np.abs(drawn - np.roll(drawn, 1, axis=0)), axis=0)
        spread = np.where((spread > 0) & (spread < np.inf), spread, 1.0)
    gain = np.zeros((len(state.z), n_coordinates, n_columns))
    axes = np.eye(n_coordinates) * spread.T[:, None]
    return frame_of(axes, gain, axes)


def frame_of(axes: np.ndarray, gain: np.ndarray, plain: np.ndarray) -> Frame:
    """Complete a frame."""
    axes, inverse, gain, plain = map(np.ascontiguousarray, (axes, np.linalg.inv(axes), gain, plain))
    return Frame(axes, inverse, gain, float(np.linalg.slogdet(axes)[1].sum()), plain)


def _curvature(value: Callable[[np.ndarray], np.ndarray], size: int, whole: bool) -> np.ndarray:
    """Return minus the second derivatives at 0, on the last axis, or the `whole` matrix of them."""
    steps, middle = PROBE * np.eye(size), value(np.zeros(size))

    def bend(step: np.ndarray) -> np.ndarray:
        return (2 * middle - value(step) - value(-step)) / PROBE**2

    alone = np.stack([bend(step) for step in steps], -1)
    if not whole:
        return alone
    matrix = alone[..., None] * np.eye(size)
    if size > MOST_TOGETHER:
        return matrix
    for i, j in itertools.combinations(range(size), 2):
        matrix[..., i, j] = (bend(steps[i] + steps[j]) - alone[..., i] - alone[..., j]) / 2
        matrix[..., j, i] = matrix[..., i, j]
    return matrix


def _root(curvature: np.ndarray, least: float) -> np.ndarray:
    """Return R, for which R R' is the matrix with its eigenvalues made positive."""
    values, vectors = np.linalg.eigh(np.where(np.isfinite(curvature), curvature, 0))
    return vectors * np.sqrt(np.maximum(np.abs(values), least))[..., None, :]


@dataclass
class Probe:
    """The likelihood of each row and column, as one feature's atoms all move by the same amount."""

    target: Target
    state: State
    f: int
    axes: np.ndarray  # Columns by directions by coordinates.

    def __call__(self, steps: np.ndarray, shared: np.ndarray | float = 0.0) -> np.ndarray:
        z, atoms, start = self.state
        trial, owners = State(z, atoms.copy(), start + shared), self.target.owners
        trial.atoms[self.f] += (steps @ self.axes).T
        cells, size = owners.row * len(self.axes) + owners.column, len(z) * len(self.axes)
        return np.bincount(cells, terms(self.target, trial, LIKELIHOOD), size).reshape(len(z), -1)


def _units(frame: Frame) -> np.ndarray:
    """Return a typical row's standard error, as columns by directions by 1."""
    return (1 + frame.gain.mean(0).T[:, :, None]) ** -0.5


def fitted_frame(target: Target, state: State, frame: Frame, prior: Frame) -> Frame:
    """Return the frame in which both the `prior`'s precision and the rows' are diagonal."""
    f, size = int(np.count_nonzero(state.z, axis=0).argmax()), state.atoms.shape[2]
    picking = state.z[:, f] >= target.first_label
    if not size or not picking.any():
        return prior
    probe = Probe(target, state, f, frame.axes * _units(frame))
    curvature = _curvature(lambda steps: probe(steps).sum(0), size, True) / picking.sum()
    vectors, roots, _ = np.linalg.svd(prior.axes @ np.linalg.inv(probe.axes) @ _root(curvature, 0))
    axes, units = vectors.mT @ prior.axes, (1 + roots[:, :, None] ** 2) ** -0.5
    gain = (
        np.abs(_curvature(Probe(target, state, f, axes * units), size, False)) / units[:, :, 0] ** 2
    )
    gain = np.where(np.isfinite(gain), gain, 0)
    if state.z.shape[1] > 1 or target.first_label:  # Other rows will pick the atoms too.
        gain[:] = gain[picking].mean(0)
    return frame_of(axes, gain.mT, prior.axes)


class Directions:
    """The lines along which shared numbers move, and their tuning."""

    def __init__(self, changes: np.ndarray, ridges: Sequence[Ridge]) -> None:
        """`changes` tells, for each shared number, which parts of the density have it."""
        self.changes, self.ridges = changes, ridges
        self.steps = np.eye(len(changes)) / WIDTH  # Each line is one standard deviation.
        self.plain = np.full(len(changes), 1 / WIDTH)  # Of each number, given all else.

    def lines(self, pulls: np.ndarray | None = None, waiting: Sequence[int] = ()) -> Lines:
        """Return the lines, with `pulls` for each shared number, less those of `waiting` ones."""
        size, ridges = len(self.steps), self.ridges
        pulls = np.zeros((size, 0, 0, 0)) if pulls is None else pulls
        pulled = np.flatnonzero((self.steps != 0) @ pulls.any((1, 2, 3)))
        # Lines that suit one state may trap a chain at another, as in the neck of a funnel. So
        # their numbers also move alone: always, if that needs no likelihood.
        alone = np.union1d(pulled, np.flatnonzero(np.count_nonzero(self.steps, axis=1) > 1))
        on_ridges = np.eye(size)[[ridge.number for ridge in ridges]]
        slopes = np.concatenate([WIDTH * self.steps, on_ridges, WIDTH * np.diag(self.plain)[alone]])
        records, end = np.full(len(slopes), -1, LINE), size + len(ridges)
        records["changes"] = (slopes != 0) @ self.changes @ [1, 2, 4]
        records["scales"], records["share"] = 0, 1
        records["share"][end:] = np.where(self.changes[alone, LIKELIHOOD], ALONE_SHARE, 1)
        for key in ("partner", "scales", "log_unit"):
            records[key][size:end] = [getattr(ridge, key) for ridge in ridges]
        records["pull"][pulled] = range(len(pulled))
        records["changes"][[*pulled, *range(size, end)]] |= 1 << LIKELIHOOD | 1 << ATOM_PRIOR
        kept = ~slopes[:, list(waiting)].any(1)
        return Lines(records[kept], slopes[kept], np.tensordot(slopes[pulled], pulls, 1))

    def refit(self, target: Target, state: State, frame: Frame) -> Lines:
        """Return lines along which the shared numbers are nearly independent at this state."""
        if not (size := len(self.steps)):
            return self.lines()
        counted = target.in_use(state).ravel()[target.owners.cell // state.atoms.shape[3]]

        def along(slopes: np.ndarray, following: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            def value(steps: np.ndarray) -> np.ndarray:
                change = steps @ slopes
                atoms = state.atoms + np.tensordot(change, following, 1)
                trial = State(state.z, atoms, state.shared + change)
                prior = terms(target, trial, ATOM_PRIOR)[counted].sum()
                return target.likelihood(trial) + prior + terms(target, trial, REST).sum()

            return value

        alone = np.abs(_curvature(along(np.diag(self.plain), np.zeros(size)), size, False))
        shrunk = np.where(np.isfinite(alone), alone, MOST_GROWTH**2 / PROBE**2)
        self.plain /= np.sqrt(np.maximum(shrunk, MOST_GROWTH**-2))
        pulls, following = self._pulls(target, state, frame), np.zeros(size)
        if pulls is not None:
            following = _following(state, frame, pulls)
            left = _curvature(along(np.diag(self.plain), following), size, False)
            useless = ~(np.abs(left) < WORTHWHILE * np.minimum(shrunk * MOST_GROWTH**2, 1))
            pulls[useless] = following[useless] = 0
        curvature = _curvature(along(self.steps, following), size, True)
        if np.isfinite(curvature).all():
            self.steps = _whitening(np.linalg.solve(self.steps, _root(curvature, MOST_GROWTH**-2)))
        else:
            self.steps = np.diag(self.plain)
        return self.lines(pulls)

    def _pulls(self, target: Target, state: State, frame: Frame) -> np.ndarray | None:
        """Return the mixed derivative of each row's likelihood, in a shared number and an atom."""
        size, n_directions = len(self.steps), state.atoms.shape[2]
        one_partition = state.z.shape[1] == 1 and not target.first_label
        if not (one_partition and 0 < size * frame.gain.size <= MOST_PULLS):
            return None
        units, pulls = _units(frame), np.zeros((size, *frame.gain.shape))
        probe, steps = Probe(target, state, 0, frame.axes * units), PROBE * np.eye(n_directions)
        # Where a row's density is convex its gain was made positive, and its pull must follow.
        signs = np.sign(_curvature(probe, n_directions, False))
        for number in np.flatnonzero(self.changes[:, LIKELIHOOD]):
            change = PROBE * self.plain * (np.arange(size) == number)
            for direction, step in enumerate(steps):
                mixed = sum(a * b * probe(a * step, b * change) for a in (-1, 1) for b in (-1, 1))
                span = 4 * PROBE * change[number] * units[:, direction, 0]
                pulls[number, :, direction] = signs[:, :, direction] * mixed / span
        return np.where(np.isfinite(pulls), pulls, 0)


def _following(state: State, frame: Frame, pulls: np.ndarray) -> np.ndarray:
    """Return how far each atom moves for a unit of each shared number, as `Lines` defines it."""
    gain, sums = np.zeros(state.atoms.shape[1:]), np.zeros((*state.atoms.shape[1:], len(pulls)))
    np.add.at(gain, state.z[:, 0], frame.gain)
    np.add.at(sums, state.z[:, 0], np.moveaxis(pulls, 0, -1))
    return np.einsum("kdcs,cdi->skic", sums / (1 + gain[..., None]), frame.axes)[:, None]


def _whitening(root: np.ndarray) -> np.ndarray:
    """Return unit steps under the precision R R'. Weakly correlated numbers stay apart."""
    scale = np.linalg.norm(root, axis=1)
    root, steps = root / scale[:, None], np.zeros((len(root), len(root)))
    inverse = np.linalg.pinv(root)
    inverse /= np.linalg.norm(inverse, axis=0)
    linked = np.maximum(np.abs(root @ root.T), np.abs(inverse.T @ inverse)) > WEAK
    n_blocks, block = connected_components(linked)
    for members in (np.flatnonzero(block == each) for each in range(n_blocks)):
        vectors, values, _ = np.linalg.svd(root[members], full_matrices=False)
        steps[np.ix_(members, members)] = vectors / np.maximum(values, 1e-8) @ vectors.T
    return steps / scale
