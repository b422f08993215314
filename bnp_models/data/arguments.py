"""Checks on arguments, with errors that name the argument."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bnp_models.data.text import quoted

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Hyper = ArrayLike | TensorVariable | None  # Fixed, the user's prior, or the default.
type TableLike = object  # An array, a dict, or a table of pandas, polars, Arrow, Dask or xarray.
type ColumnTypes = Mapping[Any, str] | str | None
type Code = float | str  # What a cell holds in place of an answer.
type MissingCodes = Code | Collection[Code] | Mapping[Any, Code | Collection[Code]] | None
type Seed = int | np.random.Generator | None

MOST_SLOTS = 100_000
MOST_FACTORS = 50
type FactorCount = int | Literal["auto"]


class Domain(NamedTuple):
    """The values an argument may take: above `low`, or at it if `closed`, and below `high`."""

    description: str
    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    endless: bool = False  # Whether infinity is allowed.

    def contains(self, value: "np.ndarray | TensorVariable") -> "TensorVariable":
        """Test numbers or symbolic tensors, elementwise."""
        above = (value >= self.low) if self.closed else (value > self.low)
        return above if self.endless else above & (value < self.high)


FINITE = Domain("finite")
POSITIVE = Domain("positive and finite", low=0)
DISCOUNT = Domain("at least 0 and below 1", low=0, high=1, closed=True)
PROBABILITY = Domain("between 0 and 1", low=0, high=math.nextafter(1, 2), closed=True)


def check_array(name: str, value: object, domain: Domain = FINITE) -> np.ndarray:
    """Return `value` as a float array, all of it inside `domain`."""
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "iuf":
            raise TypeError
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be numeric, got {value!r}.") from None
    if not np.all(domain.contains(array)):
        raise ValueError(f"{name} must be {domain.description}, got {value}.")
    return array.astype(float)


def check_number(name: str, value: object, domain: Domain = FINITE) -> float:
    """Return `value` as one float inside `domain`."""
    array = check_array(name, value, domain)
    if array.ndim:
        raise ValueError(f"{name} must be a single number, got shape {array.shape}.")
    return float(array)


def check_count(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int. Whole floats such as 1e6 are accepted."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, got {value!r}.")
    number: Any = value
    if not math.isfinite(number) or number != int(number) or number < minimum:
        raise ValueError(f"{name} must be a whole number, at least {minimum}, got {value}.")
    return int(number)


def check_factors(value: FactorCount) -> FactorCount:
    """Return the most factors that a model may have, or "auto"."""
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f"n_factors must be 'auto' or a whole number, got {value!r}.")
        return value
    if (n_factors := check_count("n_factors", value, 0)) > MOST_FACTORS:
        raise ValueError(f"n_factors is {n_factors}, and the limit is {MOST_FACTORS}.")
    return n_factors


def check_cap(name: str, value: object, minimum: int = 1) -> int:
    """Return a number of clusters or features to store, unless no memory would hold them."""
    if (count := check_count(name, value, minimum)) > MOST_SLOTS:
        raise ValueError(f"{name} is {count:,}, and the limit is {MOST_SLOTS:,}.")
    return count


def check_choice[T](name: str, value: T, choices: Iterable[object]) -> T:
    """Return `value` if it is one of `choices`."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def check_names(argument: str, given: Iterable[str], columns: Collection[str]) -> None:
    """Refuse an argument that names a column which the table lacks."""
    if unknown := [name for name in given if name not in columns]:
        raise ValueError(
            f"{argument} names {quoted(unknown)}, but the columns are {quoted(list(columns))}."
        )


def check_crp(concentration: object, discount: object) -> tuple[float, float]:
    """Return the two parameters of a Chinese restaurant process as floats."""
    d = check_number("discount", discount, DISCOUNT)
    domain = Domain(f"finite and greater than -discount = {-d:g}", low=-d) if d else POSITIVE
    return check_number("concentration", concentration, domain), d


def is_symbolic(value: object) -> bool:
    """Tell a PyMC variable from a number without importing PyMC."""
    return hasattr(value, "owner") and hasattr(value, "type")


def check_size(name: str, value: object) -> float:
    """Return K or M, which is a whole number or infinity, as a float."""
    if isinstance(value, numbers.Real) and value == math.inf:
        return math.inf
    return float(check_count(f"{name} (or math.inf)", value))


def check_sizes(sizes: ArrayLike, most: float = math.inf, minimum_length: int = 1) -> np.ndarray:
    """Return the sizes of some blocks or features as whole numbers."""
    array = check_array("sizes", sizes)
    if array.ndim != 1 or len(array) < minimum_length:
        raise ValueError(f"sizes must be a list of at least {minimum_length}, got {sizes!s}.")
    if np.any((array < 1) | (array > most) | (array != np.round(array))):
        limit = "" if math.isinf(most) else f" to n = {most}"
        raise ValueError(f"sizes must be whole numbers from 1{limit}, got {sizes!s}.")
    return array.astype(np.int64)


def check_labels(name: str, z: ArrayLike, binary: bool = False) -> np.ndarray:
    """Return a matrix of rows by features as whole numbers."""
    array = np.asarray(z)
    array = check_array(name, array.astype(int) if array.dtype == bool else array)
    if array.ndim != 2 or not len(array):
        raise ValueError(f"{name} must be a matrix of rows by features, got shape {array.shape}.")
    if np.any((array < 0) | (array > (1 if binary else math.inf)) | (array != np.round(array))):
        raise ValueError(f"{name} must hold {'0 and 1' if binary else 'whole numbers from 0'}.")
    return array.astype(np.int64)
