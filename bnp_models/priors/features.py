"""What a prior over features must provide.

Only features in use are stored, in `slots` columns, so K and M may be huge or infinite. The
features fall into the slots at random: a matrix with R of them in use has the probability of that
list of R, divided by C(slots, R). With as many slots as K, that is the plain finite model.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models._pymc.structure import MOST_REDRAWS, StructureRV, rows_from, width_from
from bnp_models.data.arguments import Hyper, check_array, check_cap, is_symbolic
from bnp_models.errors import CapWarning, warn
from bnp_models.moves.features.process import Process
from bnp_models.processes.counts import CountLaw

SLOTS_WHEN_UNKNOWN = 100


def count_tables(z: TensorVariable) -> TensorVariable:
    """Return, symbolically, each restaurant's number of tables, or 0 if it is degenerate."""
    largest = z.max(0).astype("int64")
    return pt.where(largest > 0, largest + 1, 0)


class FeaturesRV(StructureRV):
    """A matrix of rows by slots. Each of the three functions also takes the prior's parameters."""

    __props__ = (*StructureRV.__props__, "size", "most_effects")
    size: float  # K or M.
    most_effects: int  # The storage for values that are not blank.
    signature = "(),()->(n,k)"
    n_blank = 0  # See `Process`.
    stands_alone = True  # Whether it can be sampled with nothing below it.

    process: Callable[..., Process]  # Static: (n_rows, size, most_effects) -> the weights
    simulate: Callable[..., np.ndarray]  # (n, ..., size, random_seed=) -> the features in use
    count_law: Callable[..., CountLaw]  # (n) -> the law of their number

    @classmethod
    def shape_of(
        cls,
        parameters: tuple[Hyper, ...],
        n: int | None,
        size: float,
        given: int | None,
        options: Mapping[str, object],
    ) -> tuple[int, int]:
        """Return the rows, and the slots asked for or enough for all but one draw in a billion."""
        for (name, domain), value in zip(cls.domains.items(), parameters, strict=True):
            if not is_symbolic(value):
                check_array(name, value, domain)
        n = rows_from(n, options.get("shape"), axis=-2)
        if (given := width_from(given, options.get("shape"), size)) is not None:
            return n, int(min(check_cap("max_features", given), size))
        if any(map(is_symbolic, parameters)):
            return n, int(min(SLOTS_WHEN_UNKNOWN, size))
        # The limit's count has the longer tail.
        each = np.broadcast(*map(np.asarray, parameters))
        needed = max(cls.count_law(n, *values).isf(1e-9) for values in each)
        return n, int(min(max(needed, 1), size))

    def note_width(self, given: int | None, options: Mapping[str, object]) -> None:
        """Record whether the user chose the slots."""
        chosen = width_from(given, options.get("shape"), self.size) is not None
        self.default_caps = () if chosen else ("max_features",)

    @property
    def caps(self) -> list[tuple[str, int]]:  # type: ignore[override]
        return [("max_features", self.slots), ("max_values", self.most_effects)]

    def cap_reached(self, n_values: np.ndarray) -> int:
        """Return which of `caps` is full, from 1, given each slot's number of values."""
        if self.slots < self.size and n_values.all():
            return 1
        could_be_more = self.many_valued and self.n * self.slots > self.most_effects
        return 2 if could_be_more and self.most_effects <= n_values.sum() + 1 else 0

    def process_at(self, **parameters: float) -> Process:
        """Return the weights for this variable's sizes."""
        return self.process(self.n, self.size, self.most_effects, **parameters)

    def _simulate(self, rng: np.random.Generator, **parameters: float) -> np.ndarray:
        """Draw the features in use, however many."""
        return self.simulate(self.n, *parameters.values(), self.size, random_seed=rng)

    def _exceeded_cap(self, used: np.ndarray) -> str | None:
        """Name the cap that these features do not fit in, if any."""
        if used.shape[1] > self.slots:
            return f"max_features={self.slots}"
        n_effects = used.max(0).sum() + (1 - self.n_blank) * used.shape[1]
        return f"max_values={self.most_effects}" if n_effects > self.most_effects else None

    def draw(self, rng: np.random.Generator, **parameters: float) -> np.ndarray:
        for attempt in range(MOST_REDRAWS):
            used = self._simulate(rng, **parameters)
            if (cap := self._exceeded_cap(used)) is None:
                z = np.zeros(self.core_shape, self.dtype)
                z[:, rng.permutation(self.slots)[: used.shape[1]]] = used
                return z
            if attempt == 0:
                advice = "Its draws are conditioned on fitting; raise that to see the whole prior."
                warn(f"The prior wants more than {cap}. {advice}", CapWarning)
        raise ValueError(f"No draw of the prior fits in {cap}. Raise it, or lower gamma.")

    def _log_placements(
        self, n_active: TensorVariable, mass: TensorVariable, start: TensorVariable, n_steps: int
    ) -> TensorVariable:
        """The terms that both laws share; see `bnp_models.processes.counts`."""
        inverse = 1 / (start + np.arange(n_steps))
        step, slot = mass / self.size, np.arange(self.slots)
        exposure = inverse.sum() if math.isinf(self.size) else pt.log1p(step * inverse).sum() / step
        ways = np.append(0, np.cumsum(np.log((1 - slot / self.size) / (self.slots - slot))))
        each = pt.log(mass) - pt.log(start + step + np.arange(n_steps)).sum()
        hazard = mass * (1 - n_active / self.size) * exposure
        return pt.constant(ways)[n_active] + n_active * each - hazard
