"""The Chinese restaurant process CRP(c, d), with concentration c and discount d.

With n customers seated at K tables, the next joins table k with probability (n_k - d) / (n + c)
and opens a table with probability (c + K d) / (n + c).
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from bnp_models._jit import compiled
from bnp_models.data.arguments import (
    DISCOUNT,
    Domain,
    Seed,
    check_choice,
    check_count,
    check_crp,
    check_number,
    check_sizes,
)
from bnp_models.processes.seating import new_table_weight, seat
from bnp_models.processes.series import log_rising, soft_harmonic


def log_eppf(sizes: ArrayLike, concentration: float, discount: float = 0.0) -> float:
    r"""Return the log probability of one partition with these block sizes.

    This is the exchangeable partition probability function,

    .. math:: \frac{\prod_{i=1}^{K-1} (c + i d) \prod_k (1 - d)_{n_k - 1}}{(c + 1)_{N - 1}}.

    Parameters
    ----------
    sizes : array_like of int
        The blocks' sizes, in any order.
    concentration : float
        c, greater than ``-discount``.
    discount : float, default 0
        d, in [0, 1).

    Returns
    -------
    float

    References
    ----------
    Pitman (1995). Exchangeable and partially exchangeable random partitions.

    Examples
    --------
    >>> import math, bnp_models as bnp
    >>> round(math.exp(bnp.log_eppf([2, 1], concentration=1.0)), 4)
    0.1667
    """
    c, d = check_crp(concentration, discount)
    sizes = check_sizes(sizes)
    openings = np.log(new_table_weight(c + d, d, np.arange(1, len(sizes)))).sum()
    return float(openings + log_joinings(sizes, d) - log_rising(c + 1, sizes.sum() - 1))


def log_joinings(sizes: np.ndarray, discount: float) -> float:
    """Return the log of the product of (1 - d)_{n_k - 1} over the tables."""
    return float(np.sum(gammaln(sizes - discount) - gammaln(1 - discount)))


def table_count_pmf(n: int, concentration: float, discount: float = 0.0) -> np.ndarray:
    """Return the exact distribution of the number of tables.

    Parameters
    ----------
    n : int
        The number of customers.
    concentration, discount : float
        As in `log_eppf`.

    Returns
    -------
    numpy.ndarray
        Entry k is the probability of k tables, for k = 0 .. n. Probabilities under 1e-60 come
        back as zero, which is what makes a million customers feasible.

    Examples
    --------
    >>> from bnp_models import processes
    >>> processes.table_count_pmf(3, 1.0).round(3).tolist()
    [0.0, 0.333, 0.5, 0.167]
    """
    return _table_count_pmf(check_count("n", n), *check_crp(concentration, discount))


@compiled
def _table_count_pmf(n: int, c: float, d: float) -> np.ndarray:
    p, opened, low, high = np.zeros(n + 1), np.zeros(n + 2), 1, 1
    p[1] = 1.0
    for seated in range(1, n):
        window, share = p[low : high + 2], 1 / (seated + c)
        for i in range(len(window) - 1):
            opened[i + 1] = window[i] * new_table_weight(c + d, d, low + i) * share
        for i in range(len(window)):
            window[i] = window[i] * (seated - (low + i) * d) * share + opened[i]
        high += 1
        while p[high] < 1e-70:
            p[high], high = 0.0, high - 1
        while p[low] < 1e-70:
            p[low], low = 0.0, low + 1
    for k in range(low, high + 1):
        p[k] = p[k] if p[k] >= 1e-60 else 0.0
    return p


def expected_tables(n: int, concentration: float, discount: float = 0.0) -> float:
    """Return the mean number of tables.

    Parameters
    ----------
    n : int
        The number of customers.
    concentration, discount : float
        As in `log_eppf`.

    Returns
    -------
    float

    Examples
    --------
    >>> from bnp_models import processes
    >>> round(processes.expected_tables(3, 1.0), 3)  # 1 + 1/2 + 1/3
    1.833
    """
    c, d = check_crp(concentration, discount)
    # c + K d grows in expectation by a factor 1 + d / (i + c) with each customer.
    growth = soft_harmonic(c + 1, check_count("n", n) - 1, d)
    return 1 + (c + d) * (math.expm1(d * growth) / d if d else growth)


def concentration_for(n: int, expected_clusters: float, discount: float = 0.0) -> float:
    """Return the concentration at which `n` rows form this many clusters on average.

    Parameters
    ----------
    n : int
        The number of rows.
    expected_clusters : float
        Strictly between 1 and `n`.
    discount : float, default 0
        In [0, 1).

    Returns
    -------
    float

    Examples
    --------
    >>> from bnp_models.processes import concentration_for
    >>> round(concentration_for(100, expected_clusters=5), 3)
    0.948
    """
    from scipy.optimize import brentq

    n, d = check_count("n", n, 2), check_number("discount", discount, DISCOUNT)
    between = Domain(f"strictly between 1 and n = {n}", low=1, high=n)
    target = check_number("expected_clusters", expected_clusters, between)

    def excess(log_opening: float) -> float:
        return expected_tables(n, math.exp(log_opening) - d, d) - target

    low, high = -34.0, 20 + 2 * math.log(n)
    if excess(low) > 0 or excess(high) < 0:
        raise ValueError(f"expected_clusters = {target} is too close to 1 or to n to solve for.")
    return math.exp(brentq(excess, low, high, xtol=1e-13)) - d


def stick_breaking(
    n_sticks: int, concentration: float, discount: float = 0.0, *, random_seed: Seed = None
) -> np.ndarray:
    """Draw the first weights of the stick-breaking construction.

    Piece k takes a share V_k ~ Beta(1 - d, c + k d) of what is left of the stick. With all the
    pieces, a `KingmanPaintbox` gives the Chinese restaurant process.

    Parameters
    ----------
    n_sticks : int
        The number of pieces. They sum to less than 1.
    concentration, discount : float
        As in `log_eppf`.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray

    References
    ----------
    Sethuraman (1994). A constructive definition of Dirichlet priors.
    Pitman (1995). Exchangeable and partially exchangeable random partitions.

    Examples
    --------
    >>> from bnp_models import processes
    >>> round(float(processes.stick_breaking(50, 1.0, random_seed=1).sum()), 6)
    1.0
    """
    c, d = check_crp(concentration, discount)
    k = np.arange(1, check_count("n_sticks", n_sticks) + 1)
    shares = np.random.default_rng(random_seed).beta(1 - d, c + k * d)
    return shares * np.concatenate([[1.0], np.cumprod(1 - shares[:-1])])


def simulate_crp(
    n: int,
    concentration: float,
    discount: float = 0.0,
    *,
    method: str = "seating",
    random_seed: Seed = None,
) -> np.ndarray:
    """Draw a partition, as labels in order of first appearance.

    Parameters
    ----------
    n : int
        The number of customers.
    concentration, discount : float
        As in `log_eppf`.
    method : {"seating", "sticks"}, default "seating"
        Seat the customers one by one, or break sticks. Pieces come in the order that customers
        find them, so piece k goes to the first customer left, and to each other one with
        probability V_k. Neither method truncates.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray

    References
    ----------
    Pitman (1995). Exchangeable and partially exchangeable random partitions.

    Examples
    --------
    >>> from bnp_models import processes
    >>> processes.simulate_crp(10, 2.0, random_seed=1).shape
    (10,)
    """
    n, (c, d) = check_count("n", n), check_crp(concentration, discount)
    rng = np.random.default_rng(random_seed)
    if check_choice("method", method, ("seating", "sticks")) == "seating":
        return seat(rng, n, c + d, d, 0)
    z, left, k = np.empty(n, np.int64), np.arange(n), 0
    while len(left):
        z[left], k = k, k + 1
        left = left[1:][rng.random(len(left) - 1) >= rng.beta(1 - d, c + k * d)]
    return z
