"""The law of the columns that have lags, as the PyMC model has it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable

from bnp_models._pymc.pytensor_internals import runs_in_python
from bnp_models.families.family import Law
from bnp_models.families.likelihood import Group
from bnp_models.models.hmm.lags.columns import LaggedColumns
from bnp_models.processes.sticky import in_order

KEYS: tuple[str, ...] = (
    "real_mean",
    "real_df",
    "real_bend",
    "real_low",
    "real_high",
    "real_centre",
    "real_spread",
)
KEYS += ("real_start", "real_start_sd")


class _OfSequences(Op):
    """Its inputs are one of its own, the rows' sequences and states, `KEYS`, and the atoms."""

    def __init__(self, group: Group, fitted: np.ndarray) -> None:
        self.group, self.fitted = group, fitted

    def columns(self, inputs: list[np.ndarray]) -> LaggedColumns:
        """Return them under the inputs' values."""
        found = LaggedColumns(self.group, self.fitted)
        values = dict(zip((*KEYS, *self.group.family.atoms), inputs[3:], strict=True))
        found.take(values, int(inputs[2].max()) + 1)
        return found


@runs_in_python
class Draw(_OfSequences):
    """The cells, from a seed."""

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=self.fitted.shape)])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        (order, starts), columns = in_order(inputs[1]), self.columns(inputs)
        rng, x = np.random.default_rng(int(inputs[0] * 2**53)), np.empty(self.fitted.shape)
        lags = np.zeros(columns.laws.coefficients.shape[2])
        x[order] = columns.follow(rng, inputs[2][order], starts, lags)
        outputs[0][0] = x


@runs_in_python
class LogProbability(_OfSequences):
    """Each row's log probability given the earlier rows. No sampler depends on it."""

    _last = b"", np.empty(0)

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=self.fitted.shape[:1])])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        # PyMC's steps evaluate this term again and again, with no change to its inputs.
        if (key := b"".join(np.asarray(each).tobytes() for each in inputs)) != self._last[0]:
            (order, starts), columns = in_order(inputs[1]), self.columns(inputs)
            n, found = len(columns.atoms), np.empty(len(order))
            table = np.where(inputs[2][order, None] == np.arange(n), 0.0, -np.inf)
            seen, rng = columns.seen(self.group.columns, inputs[0][order]), np.random.default_rng(0)
            found[order] = columns.filter(rng, seen, table, np.ones((n + 1, n)), starts)
            self._last = key, found
        outputs[0][0] = self._last[1].copy()


def lagged_law(group: Group, fitted: np.ndarray, inputs: dict[str, TensorVariable]) -> Law:
    """Return the law of a group's cells. Those that were `fitted` say how cells are spelt."""
    given = [inputs[key] for key in ("sequences", "z", *KEYS, *group.family.atoms)]
    given[1] = pt.clip(given[1], 0, given[-1].shape[0] - 1)
    return Law(
        Draw(group, fitted)(pm.Uniform.dist(), *given),
        lambda value: LogProbability(group, fitted)(value, *given)[:, None],
        pt.constant(np.where(np.isnan(fitted), np.nanmax(fitted, axis=0), fitted)),
    )
