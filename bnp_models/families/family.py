"""What a family must provide.

A family is a base measure, which users see, and six compiled functions, which moves call. Each
function works on one *block*: a single column, or all the family's columns if it is `joint`.

``prior``
    The block's hyperparameters in the order of the class's fields, then each column's *origin*,
    a value near the data that sums are taken from so that rounding stays small. For a joint
    family they come after the number of columns.
``stats``
    Sufficient statistics of one cluster, all zero when it is empty.
``atom``
    One cluster's parameters, in the order of `atoms`.
``x``
    The block's cells, columns by rows, NaN where missing. A function with `out` reads the first
    ``len(out)`` rows; they lie side by side so that its loop can vectorise.

A *weighted* family has one more column in `x`: a weight for each row, which the sampler draws and
which makes the family conjugate. `log_likelihood` sums it out. `log_predictive` takes it as given,
or sums it out where it is NaN. A *warped* family sees cells after the transform in ``warps.py``.

All three densities may leave out one and the same factor that no cluster affects, such as
1/x! for counts. `log_carrier` then gives it. Adding it back can cancel every digit, so such a
family also has `log_density`, the whole predictive, for scoring rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from bnp_models._jit import Kernel
from bnp_models.data.arguments import POSITIVE, Domain, check_array, is_symbolic
from bnp_models.data.columns import Column
from bnp_models.moves.blocks import Kernels
from bnp_models.moves.hyperpriors import Defaults, Hyperprior

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

TINY = 1e-300  # Gamma draws with a small shape underflow, and their logs must stay finite.


class Law(NamedTuple):
    """A symbolic draw, the log density as a function, and a value with positive density."""

    draw: "TensorVariable"
    logp: Callable[["TensorVariable"], "TensorVariable"]
    typical: "TensorVariable"


class Plan(NamedTuple):
    """How a learned hyperparameter is updated. By default, each of its numbers gets a slice."""

    move: Kernel | None = None  # Of all its numbers, in place of slices. See `OWN_MOVE`.
    transform: Kernel | None = None  # If each number transforms its column. See `TRANSFORM`.
    chance: float = 1.0  # That an update is made.
    # (the family's cells) -> sets of numbers that also get one slice together
    together: Callable[[np.ndarray], list[list[int]]] | None = None


@dataclass(frozen=True, eq=False)
class Family:
    """A base measure. Its fields are its hyperparameters, in the data's units."""

    title: ClassVar[str] = ""  # The public class that messages name, if it is another.
    column_type: ClassVar[str]
    kernels: ClassVar[Kernels]
    # Each parameter of a cluster with its dimensions, from those that `shape_of` knows.
    atoms: ClassVar[dict[str, tuple[str, ...]]]
    single_precision: ClassVar[tuple[str, ...]] = ()  # Atoms that are too large to store in double.
    pinned: ClassVar[Mapping[str, float]] = {}  # Hyperparameters that only the kernels read.
    joint: ClassVar[bool] = False
    warped: ClassVar[bool] = False
    beside: ClassVar[bool] = False  # Whether its columns' cells are another family's. See `Spikes`.
    # Whether its columns have lags. Its `x` then begins with those, and its own move fills gaps.
    serial: ClassVar[bool] = False
    # Exceptions to the rule that a hyperparameter is positive, with one value per column.
    domains: ClassVar[dict[str, Domain]] = {}
    hyper_dims: ClassVar[dict[str, tuple[str, ...]]] = {}
    carrier_hypers: ClassVar[tuple[str, ...]] = ()  # Those that `log_carrier` depends on.
    unsummarised: ClassVar[tuple[str, ...]] = ()  # Hyperparameters that get no row in summaries.
    # Defaults for views, under which clusters seldom look alike. Noise could else join any view.
    defaults_apart: ClassVar[Defaults] = {}
    registry: ClassVar[dict[str, type["Family"]]] = {}

    def __init_subclass__(cls) -> None:
        Family.registry[cls.__name__] = cls

    def __post_init__(self) -> None:
        for name in self.hypers():
            value = getattr(self, name)
            if value is not None and not is_symbolic(value):
                check_array(f"{type(self).__name__}'s {name}", value, self.domain(name))

    @classmethod
    def hypers(cls) -> dict[str, tuple[str, ...]]:
        """Map each hyperparameter to its dimensions."""
        names = [field.name for field in fields(cls) if "switch" not in field.metadata]
        return {name: cls.hyper_dims.get(name, ("column",)) for name in names}

    @classmethod
    def domain(cls, name: str) -> Domain:
        """Return the values that a hyperparameter may take."""
        return cls.domains.get(name, POSITIVE)

    @classmethod
    def check(cls, hypers: Mapping[str, np.ndarray], n_columns: int) -> None:
        """Refuse values that are impossible in a way that `domains` cannot express."""

    @classmethod
    def plan(cls, hyper: str, prior: Hyperprior) -> Plan:
        """Return the update of a hyperparameter that has this default prior."""
        return Plan()

    @staticmethod
    def row_move(n_rows: int, n_columns: int) -> Kernel | None:
        """Return a further move of the rows that pays on such a block. See `ROW_MOVE`."""
        return None

    @staticmethod
    def jump(n_columns: int) -> Kernel | None:
        """Return a further split-merge move that pays on such a block. See `JUMP`."""
        return None

    @classmethod
    def has_moments(cls, n_columns: int) -> bool:
        """Tell whether a result also gets each cluster's moments in the data's units."""
        return cls.warped

    @property
    def infers_ranges(self) -> bool:
        """Whether columns of its type may be inferred to have a range."""
        return False

    @property
    def takes_intervals(self) -> bool:
        """Whether it sees cells as intervals, and so can model any numeric or ordered column."""
        return False

    def for_columns(self, columns: tuple[Column, ...], values: np.ndarray, views: bool) -> "Family":
        """Return the family that does this base measure's work on these columns."""
        return self

    @staticmethod
    def columns_at(columns: Sequence[Column], positions: Sequence[int]) -> tuple[Column, ...]:
        """Return some of a table's columns, as this family's `Group` has them."""
        return tuple(columns[j] for j in positions)

    def check_cells(self, columns: tuple[Column, ...], values: np.ndarray) -> None:
        """Refuse cells on which the sampler's arithmetic would be inaccurate."""

    @staticmethod
    def n_stats(columns: tuple[Column, ...]) -> int:
        """Return the length of a block's `stats`."""
        raise NotImplementedError

    @staticmethod
    def defaults(values: np.ndarray) -> Defaults:
        """Return a number or a hyperprior for each hyperparameter, given the family's cells."""
        raise NotImplementedError

    @classmethod
    def defaults_for(cls, columns: tuple[Column, ...], values: np.ndarray, views: bool) -> Defaults:
        """Return the defaults in a mixture, or in `views`."""
        return cls.defaults(values) | (cls.defaults_apart if views else {})

    @staticmethod
    def atom_law(laws: ModuleType, name: str, given: SimpleNamespace) -> Law:
        """Return one atom's prior, built from `bnp_models._pymc.laws`.

        `given` has the hyperparameters, the earlier atoms and `columns` as attributes.
        """
        raise NotImplementedError

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        """Return the law of the cells. `given` has the atoms of each row's cluster."""
        raise NotImplementedError

    @staticmethod
    def bell_law(laws: ModuleType, given: SimpleNamespace) -> tuple["TensorVariable", ...]:
        """Return each row's scale as the kernel `bell` writes it, and the degrees of freedom."""
        raise NotImplementedError


def shape_of(dims: tuple[str, ...], columns: tuple[Column, ...]) -> tuple[int, ...]:
    """Return the shape of a hyperparameter or an atom that covers `columns`."""
    n, n_levels = len(columns), sum(len(column.levels) for column in columns)
    lengths = {"column": n, "column2": n, "pair": n * (n + 1) // 2, "level": n_levels}
    lengths["lag"] = sum(column.lags for column in columns)
    return tuple(lengths[dim] for dim in dims)


def spread(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, or a stand-in in its units if that is zero."""
    size = np.abs(np.nanmean(values, axis=0))
    constant = np.nanmin(values, axis=0) == np.nanmax(values, axis=0)
    return np.where(constant, np.where(size > 0, size, 1.0), np.nanstd(values, axis=0))
