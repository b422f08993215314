"""The product of M sparse Chinese restaurant processes (Gal, Iwata and Ghahramani).

M restaurants seat the same N customers, each by CRP(c = -d + gamma / M, d). One with a single
table is *degenerate*. The code carries c + d = gamma / M and never forms c, in which a small
gamma / M would be rounded away.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from bnp_models.data.arguments import (
    DISCOUNT,
    POSITIVE,
    Seed,
    check_choice,
    check_count,
    check_labels,
    check_number,
    check_size,
    check_sizes,
)
from bnp_models.processes.counts import (
    CountLaw,
    count_law,
    log_placements,
    mean_count,
    opening_steps,
)
from bnp_models.processes.crp import log_joinings
from bnp_models.processes.seating import new_table_weight, seat, seat_restaurants
from bnp_models.processes.series import log_rising, soft_harmonic

MOST_SEATINGS = 10**10


def check_product(gamma: float, discount: float, M: float = math.inf) -> tuple[float, float, float]:
    """Return the product's three parameters as floats."""
    d = check_number("discount", discount, DISCOUNT)
    return check_number("gamma", gamma, POSITIVE), d, check_size("M", M)


def harmonic(n: int, discount: float = 0.0) -> float:
    """Return H_d(n), the sum of 1 / (i - d) for i = 1 .. n.

    Parameters
    ----------
    n : int
        The number of terms, from 0.
    discount : float, default 0
        d, in [0, 1).

    Returns
    -------
    float

    Examples
    --------
    >>> from bnp_models import processes
    >>> round(processes.harmonic(2, 0.5), 3)  # 1/0.5 + 1/1.5
    2.667
    """
    d = check_number("discount", discount, DISCOUNT)
    return soft_harmonic(1 - d, check_count("n", n, 0), 0.0)


def expected_restaurants(n: int, gamma: float, discount: float, M: float = math.inf) -> float:
    """Return the mean number of non-degenerate restaurants. It tends to gamma * H_d(n - 1).

    Parameters
    ----------
    n : int
        The number of customers.
    gamma : float
        The sparsity parameter; positive.
    discount : float
        d, in [0, 1).
    M : int or math.inf, default math.inf
        The number of restaurants.

    Returns
    -------
    float

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> [round(bnp.expected_restaurants(100, 5, 0.4, M), 4) for M in (100, 1e6, 1e15)]
    [26.1032, 30.6832, 30.6838]
    """
    gamma, d, M = check_product(gamma, discount, M)
    return mean_count(gamma, M, soft_harmonic(1 - d, check_count("n", n) - 1, gamma / M))


def restaurant_count(n: int, gamma: float, discount: float, M: float = math.inf) -> CountLaw:
    """Return the exact law of the number of non-degenerate restaurants.

    Parameters
    ----------
    n, gamma, discount, M
        As in `expected_restaurants`.

    Returns
    -------
    scipy.stats frozen distribution
        Binomial for finite M, and Poisson in the limit.

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> from bnp_models import processes
    >>> round(float(processes.restaurant_count(100, 5.0, 0.4).mean()), 2)
    30.68
    """
    gamma, d, M = check_product(gamma, discount, M)
    return count_law(gamma, M, soft_harmonic(1 - d, check_count("n", n) - 1, gamma / M))


def log_intensity(sizes: ArrayLike, discount: float) -> float:
    r"""Return log f for a partition with at least two blocks, where M * EPPF tends to gamma * f.

    .. math:: f = \frac{\prod_k (1-d)_{n_k-1} \prod_{i=1}^{K-2} i d}{(1-d)_{N-1}}

    f is not a probability: over all such partitions it sums to H_d(N - 1).

    Parameters
    ----------
    sizes : array_like of int
        The blocks' sizes.
    discount : float
        d, in [0, 1).

    Returns
    -------
    float

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> from bnp_models import processes
    >>> import math
    >>> round(math.exp(processes.log_intensity([1, 1], 0.5)), 3)  # It is no probability.
    2.0
    """
    d = check_number("discount", discount, DISCOUNT)
    return _log_intensity(check_sizes(sizes, minimum_length=2), d, 0.0)


def _log_intensity(sizes: np.ndarray, d: float, step: float) -> float:
    """Return log(EPPF / step) at c = -d + step."""
    with np.errstate(divide="ignore"):
        openings = np.log(new_table_weight(step, d, np.arange(2, len(sizes)))).sum()
    return float(openings + log_joinings(sizes, d) - log_rising(1 - d + step, sizes.sum() - 1))


def log_product(z: ArrayLike, gamma: float, discount: float, M: float = math.inf) -> float:
    """Return the log probability of a list of non-degenerate restaurants in random order.

    For infinite M and K+ restaurants it is gamma^K+ / K+! * exp(-gamma H_d(N - 1)) times the
    product of their intensities.

    Parameters
    ----------
    z : array_like of int
        Table labels, customers by restaurants. Degenerate restaurants are ignored.
    gamma, discount, M
        As in `expected_restaurants`.

    Returns
    -------
    float

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> from bnp_models import processes
    >>> round(processes.log_product([[0], [1]], gamma=1.0, discount=0.0), 3)
    -1.0
    """
    z, (gamma, d, M) = check_labels("z", z), check_product(gamma, discount, M)
    tables = [np.unique(column, return_counts=True)[1] for column in z.T]
    terms = [_log_intensity(sizes, d, gamma / M) for sizes in tables if len(sizes) > 1]
    exposure = soft_harmonic(1 - d, len(z) - 1, gamma / M)
    return log_placements(len(terms), gamma, M, exposure) + sum(terms)


def expected_colours(n: int, opened_at: int, discount: float) -> float:
    """Return the mean number of colours, after `n` steps, in an urn that opened at a given step.

    Parameters
    ----------
    n : int
        The number of steps.
    opened_at : int
        From 2 to `n`. An urn opened at step n^(1 - p) has of the order of n^(p d) colours.
    discount : float
        d, in [0, 1).

    Returns
    -------
    float

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> from bnp_models import processes
    >>> round(processes.expected_colours(3, opened_at=2, discount=0.5), 3)
    2.333
    """
    n, opened_at, d = _check_urn(n, opened_at, discount)
    return 1 + math.exp(d * soft_harmonic(opened_at - d, n - opened_at, d))


def simulate_urn(
    n: int, opened_at: int, discount: float, *, random_seed: Seed = None
) -> np.ndarray:
    """Follow one urn of the infinite product.

    Parameters
    ----------
    n, opened_at, discount
        As in `expected_colours`.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray
        Each ball's colour, numbered in order of first appearance.

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> from bnp_models import processes
    >>> processes.simulate_urn(4, opened_at=4, discount=0.5, random_seed=1).tolist()
    [0, 0, 0, 1]
    """
    n, opened_at, d = _check_urn(n, opened_at, discount)
    return seat(np.random.default_rng(random_seed), n, 0.0, d, opened_at - 1)


def _check_urn(n: int, opened_at: int, discount: float) -> tuple[int, int, float]:
    opened_at = check_count("opened_at", opened_at, 2)
    return check_count("n", n, opened_at), opened_at, check_number("discount", discount, DISCOUNT)


def simulate_sparse_crps(
    n: int,
    gamma: float,
    discount: float,
    M: float = math.inf,
    *,
    method: str = "urns",
    random_seed: Seed = None,
) -> np.ndarray:
    """Draw the non-degenerate restaurants of the product.

    Parameters
    ----------
    n, gamma, discount, M
        As in `expected_restaurants`.
    method : {"urns", "seating"}, default "urns"
        The urn scheme opens restaurants step by step and lists them in that order; its cost does
        not depend on M. Seating visits all M restaurants, customer by customer.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray
        Table labels, customers by restaurants, each numbered in order of first appearance.

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> from bnp_models import processes
    >>> z = processes.simulate_sparse_crps(10, gamma=2.0, discount=0.5, random_seed=1)
    >>> bool(z.any(axis=0).all())  # Every restaurant has a second table.
    True
    """
    n, (gamma, d, M) = check_count("n", n), check_product(gamma, discount, M)
    rng = np.random.default_rng(random_seed)
    if check_choice("method", method, ("urns", "seating")) == "seating":
        if n * M > MOST_SEATINGS:
            raise ValueError(f"M = {M:g} restaurants are too many to seat. Use method='urns'.")
        return seat_restaurants(rng, n, int(M), gamma / M, d)
    steps = opening_steps(rng, gamma, 1 - d, n - 1, M)
    urns = [seat(rng, n, gamma / M, d, int(step) + 1) for step in steps]
    return np.array(urns, np.int64).reshape(len(urns), n).T
