"""Checks on arguments, with errors that name the argument."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np


class Domain(NamedTuple):
    """The values an argument may take: above `low`, or at it if `closed`, and below `high`."""

    description: str
    low: float = -math.inf
    high: float = math.inf
    closed: bool = False

    def contains(self, value: Any) -> Any:
        """Test numbers or symbolic tensors, elementwise."""
        return ((value >= self.low) if self.closed else (value > self.low)) & (value < self.high)


FINITE = Domain("finite")
POSITIVE = Domain("positive and finite", low=0)
DISCOUNT = Domain("at least 0 and below 1", low=0, high=1, closed=True)


def check_array(name: str, value: Any, domain: Domain = FINITE) -> np.ndarray:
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


def check_number(name: str, value: Any, domain: Domain = FINITE) -> float:
    """Return `value` as one float inside `domain`."""
    array = check_array(name, value, domain)
    if array.ndim:
        raise ValueError(f"{name} must be a single number, got shape {array.shape}.")
    return float(array)


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int. Whole floats such as 1e6 are accepted."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, got {value!r}.")
    number: Any = value
    if not math.isfinite(number) or number != int(number) or number < minimum:
        raise ValueError(f"{name} must be a whole number, at least {minimum}, got {value}.")
    return int(number)


def check_choice(name: str, value: Any, choices: Any) -> Any:
    """Return `value` if it is one of `choices`."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def check_crp(concentration: Any, discount: Any) -> tuple[float, float]:
    """Return the two parameters of a Chinese restaurant process as floats."""
    d = check_number("discount", discount, DISCOUNT)
    domain = Domain(f"finite and greater than -discount = {-d:g}", low=-d) if d else POSITIVE
    return check_number("concentration", concentration, domain), d


def is_symbolic(value: Any) -> bool:
    """Tell a PyMC variable from a number without importing PyMC."""
    return hasattr(value, "owner") and hasattr(value, "type")
