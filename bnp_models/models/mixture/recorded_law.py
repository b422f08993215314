"""The law of cells that are recorded from latent values, as the PyMC model has it."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable

from bnp_models._jit import NO, compiled
from bnp_models._pymc.pytensor_internals import runs_in_python
from bnp_models.data.columns import Column
from bnp_models.families.boxes import (
    Boxes,
    boxes_of,
    new_bells,
    new_paths,
    set_dof,
    spread_choices,
    weigh_box,
)
from bnp_models.families.family import Law
from bnp_models.families.warps import Warp

N_PATHS = 64


@compiled
def _log_probabilities(
    boxes: Boxes,
    centre: np.ndarray,
    scale: np.ndarray,
    dof: float,
    shares: np.ndarray,
    choices: np.ndarray,
) -> np.ndarray:
    """Each row has a centre and a scale, which is a matrix or else one line for each column."""
    (n_rows, n_columns, size), found = scale.shape, np.zeros(len(scale))
    bells, paths = new_bells(n_columns, size), new_paths(len(choices), size)
    for row in range(n_rows):
        for j in range(n_columns):
            bells.centre[j] = centre[row, j]
            for k in range(size):
                bells.scale[j, k] = scale[row, j, k]
            for level in range(shares.shape[2]):
                bells.shares[j, level] = shares[row, j, level]
        for first in range(0, n_columns, size):
            set_dof(bells, paths, first, size, dof)
            found[row] += weigh_box(bells, boxes, first, size, row, choices, NO, paths)
    return found


@runs_in_python
class LogProbability(Op):
    """Each row's log probability, by quadrature over its intervals. No sampler depends on it."""

    __props__ = ("columns",)

    def __init__(self, columns: tuple[Column, ...]) -> None:
        self.columns, self._last = columns, (b"", np.empty(0))

    def make_node(self, *inputs: TensorVariable) -> Apply:
        inputs = tuple(pt.as_tensor(each).astype("float64") for each in inputs)
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=inputs[1].type.shape[:1])])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        # PyMC's steps evaluate this term again and again, with no change to its inputs.
        if (key := b"".join(each.tobytes() for each in inputs)) != self._last[0]:
            x, centre, scale, dof, warps, shares = (np.array(each, order="C") for each in inputs)
            boxes, found = boxes_of(dict(enumerate(self.columns)), x.T, warps)
            choices = spread_choices(np.random.default_rng(0), N_PATHS, len(self.columns))
            found += _log_probabilities(boxes, centre, scale, dof.item(), shares, choices)
            self._last = key, found
        outputs[0][0] = self._last[1].copy()


def _padded(lines: list[tuple[float, ...]], filler: float) -> np.ndarray:
    width = max(1, *map(len, lines))
    return np.array([(*line, *[filler] * (width - len(line))) for line in lines])


def levels_and_cuts(columns: tuple[Column, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return a line of each for every column. A line of cuts ends in infinity."""
    values = _padded([c.recorded.values for c in columns], 0.0)
    return values, _padded([(*c.recorded.cuts, np.inf) for c in columns], np.inf)


def by_column(columns: tuple[Column, ...], shares: TensorVariable) -> TensorVariable:
    """Spread the shares of spikes, which lie end to end, over a line for each of `columns`."""
    n_levels = np.array([len(c.recorded.spikes) + bool(c.recorded.spikes) for c in columns])
    level = np.arange(n_levels.max())
    used = level < n_levels[:, None]
    at = (n_levels.cumsum() - n_levels)[:, None] + level
    return shares[:, at * used] * used + (n_levels[:, None] == 0) * (level == 0)


def spike_values(columns: tuple[Column, ...]) -> np.ndarray:
    """Return the values that go with `by_column`."""
    return _padded([(0.0, *c.recorded.spikes) for c in columns], 0.0)


def _recorder(columns: tuple[Column, ...]) -> Callable[[TensorVariable], TensorVariable]:
    step, floor, ceiling = np.transpose([c.recorded[:3] for c in columns])
    (values, cuts), on_scale = levels_and_cuts(columns), [bool(c.recorded.values) for c in columns]

    def record(latent: TensorVariable) -> TensorVariable:
        x = pt.clip(latent, floor, ceiling)
        if step.any():
            rounded = floor + pt.round((x - floor) / np.where(step, step, 1)) * step
            x = pt.where(step > 0, pt.minimum(rounded, ceiling), x)
        if any(on_scale):
            level = (latent[..., None] > cuts).sum(-1)
            x = pt.where(np.array(on_scale), pt.constant(values)[np.arange(len(cuts)), level], x)
        return x

    return record


def recorded(
    latent: Law,
    bell: tuple[TensorVariable, ...],
    given: SimpleNamespace,
    spikes: tuple[Law, SimpleNamespace] | None,
) -> Law:
    """Return the law of cells, from that of their `latent` values and that of their sources."""
    columns, shares = given.columns, np.ones((1, 1, 1))
    record = _recorder(columns)
    draw, typical = record(latent.draw), record(latent.typical)
    if spikes:
        spiked = [j for j, column in enumerate(columns) if column.recorded.spikes]
        source, shares = (
            spikes[0].draw.astype("int64"),
            by_column(columns, spikes[1].cluster_spikes),
        )
        values = pt.constant(spike_values(columns))[np.array(spiked), source]
        draw = draw[:, spiked].set(pt.where(source > 0, values, draw[:, spiked]))
    if not any(column.has_intervals for column in columns):
        return Law(draw, latent.logp, typical)

    def logp(value: TensorVariable) -> TensorVariable:
        centre, warps = (
            given.cluster_location,
            pt.stack([getattr(given, h)[0] for h in Warp._fields]),
        )
        every = shares * pt.ones_like(centre)[..., None]
        return LogProbability(columns)(value, centre, *bell, warps.T, every)[:, None]

    return Law(draw, logp, typical)
