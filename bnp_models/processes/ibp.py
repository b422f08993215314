"""The Indian buffet process IBP(gamma, theta), and feature frequency models.

Row n takes a feature that S earlier rows hold with probability S / (theta + n - 1), and then
Poisson(gamma theta / (theta + n - 1)) new ones. The finite approximation has K columns with
frequencies q ~ Beta(theta gamma / K, theta).
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlog1py, xlogy

from bnp_models._jit import lean
from bnp_models.data.arguments import (
    POSITIVE,
    PROBABILITY,
    Seed,
    check_array,
    check_choice,
    check_count,
    check_labels,
    check_number,
    check_size,
    check_sizes,
)
from bnp_models.processes.counts import CountLaw, count_law, log_placements, opening_steps
from bnp_models.processes.series import log_assignments, log_rising, soft_harmonic

ROUNDS = 10**15


def _check(gamma: float, theta: float, K: float = math.inf) -> tuple[float, float, float]:
    gamma, theta = check_number("gamma", gamma, POSITIVE), check_number("theta", theta, POSITIVE)
    return gamma, theta, check_size("K", K)


def log_efpf(
    sizes: ArrayLike, n: int, gamma: float, theta: float = 1.0, K: float = math.inf
) -> float:
    r"""Return the log probability of one allocation whose features are in uniformly random order.

    This is the exchangeable feature probability function. For the IBP, with K+ features,

    .. math:: \frac{(\theta\gamma)^{K_+}}{K_+!} \exp\Big(-\sum_{i=1}^n
              \frac{\theta\gamma}{\theta+i-1}\Big) \prod_k
              \frac{\Gamma(S_k)\Gamma(n - S_k + \theta)}{\Gamma(n + \theta)}.

    Parameters
    ----------
    sizes : array_like of int
        How many rows hold each feature. Empty features are not listed.
    n : int
        The number of rows.
    gamma : float
        The mean number of features per row.
    theta : float, default 1
        Larger values make rows share fewer features.
    K : int or math.inf, default math.inf
        The number of columns of the finite approximation.

    Returns
    -------
    float

    See Also
    --------
    log_left_ordered : The probability with the order forgotten.

    References
    ----------
    Broderick, Pitman and Jordan (2013). Feature allocations, probability functions, and paintboxes.

    Examples
    --------
    >>> from bnp_models import processes
    >>> round(processes.log_efpf([1], n=1, gamma=1.0), 3)  # One row takes exactly one dish.
    -1.0
    """
    n, (gamma, theta, K) = check_count("n", n), _check(gamma, theta, K)
    sizes, mass = check_sizes(sizes, n, minimum_length=0), theta * gamma
    step = mass / K
    features = gammaln(sizes + step) - gammaln(1 + step) - log_rising(theta + step, n)
    features += [log_rising(theta, n - size) for size in sizes]
    exposure = soft_harmonic(theta, n, step)
    return log_placements(len(sizes), mass, K, exposure) + float(features.sum())


def log_left_ordered(z: ArrayLike, gamma: float, theta: float = 1.0, K: float = math.inf) -> float:
    """Return the log probability of all the matrices that have the same columns as `z`.

    It is `log_efpf` with K+! replaced by the factorials of the numbers of identical columns.

    Parameters
    ----------
    z : array_like
        A binary matrix of rows by features. Empty columns are ignored.
    gamma, theta, K
        As in `log_efpf`.

    Returns
    -------
    float

    References
    ----------
    Griffiths and Ghahramani (2011). The Indian buffet process: an introduction and review.

    Examples
    --------
    >>> from bnp_models import processes
    >>> import math
    >>> round(math.exp(processes.log_left_ordered([[1, 0], [0, 1]], gamma=1.5)), 3)
    0.059
    """
    z = left_order(z)
    repeats = np.unique(z, axis=1, return_counts=True)[1]
    orderings = gammaln(z.shape[1] + 1) - gammaln(repeats + 1).sum()
    return log_efpf(z.sum(0), len(z), gamma, theta, K) + float(orderings)


def left_order(z: ArrayLike) -> np.ndarray:
    """Drop a binary matrix's empty columns, and sort the rest as binary numbers, largest first.

    Parameters
    ----------
    z : array_like
        Rows by features.

    Returns
    -------
    numpy.ndarray

    References
    ----------
    Griffiths and Ghahramani (2011). The Indian buffet process: an introduction and review.

    Examples
    --------
    >>> from bnp_models import processes
    >>> processes.left_order([[0, 1], [1, 1]]).tolist()
    [[1, 0], [1, 1]]
    """
    z = check_labels("z", z, binary=True)
    columns = sorted((column.astype(np.int8).tobytes(), k) for k, column in enumerate(z.T))
    return z[:, [k for _, k in reversed(columns) if z[:, k].any()]]


def feature_count(n: int, gamma: float, theta: float = 1.0, K: float = math.inf) -> CountLaw:
    """Return the exact law of the number of features that `n` rows use.

    Parameters
    ----------
    n, gamma, theta, K
        As in `log_efpf`.

    Returns
    -------
    scipy.stats frozen distribution
        Binomial, or Poisson for the IBP itself.

    References
    ----------
    Griffiths and Ghahramani (2011). The Indian buffet process: an introduction and review.

    Examples
    --------
    >>> from bnp_models import processes
    >>> round(float(processes.feature_count(2, gamma=2.0).mean()), 3)  # 2 (1 + 1/2)
    3.0
    """
    n, (gamma, theta, K) = check_count("n", n), _check(gamma, theta, K)
    return count_law(theta * gamma, K, soft_harmonic(theta, n, theta * gamma / K))


def beta_frequencies(
    gamma: float, theta: float = 1.0, *, rounds: int = ROUNDS, random_seed: Seed = None
) -> np.ndarray:
    """Draw the feature frequencies of a beta process, round by round.

    Round m gives Poisson(gamma theta / (theta + m - 1)) frequencies from Beta(1, theta + m - 1).

    Parameters
    ----------
    gamma, theta : float
        As in `log_efpf`.
    rounds : int, default 10**15
        Where to stop. A row misses ``gamma * theta / (theta + rounds)`` features on average.
        The cost grows only as the logarithm of this number.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray

    References
    ----------
    Broderick, Pitman and Jordan (2013). Feature allocations, probability functions, and paintboxes.

    Examples
    --------
    >>> from bnp_models import processes
    >>> q = processes.beta_frequencies(3.0, random_seed=1)
    >>> processes.simulate_frequency_model(5, q, random_seed=1).shape[0]
    5
    """
    (gamma, theta, _), rng = _check(gamma, theta), np.random.default_rng(random_seed)
    earlier = opening_steps(rng, theta * gamma, theta, check_count("rounds", rounds))
    return rng.beta(1.0, theta + earlier)


def simulate_frequency_model(
    n: int, frequencies: ArrayLike, *, random_seed: Seed = None
) -> np.ndarray:
    """Let each row take each feature independently, with that feature's frequency.

    Parameters
    ----------
    n : int
        The number of rows.
    frequencies : array_like
        One probability per feature.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray
        Rows by the features that some row took, in uniformly random order.

    References
    ----------
    Broderick, Pitman and Jordan (2013). Feature allocations, probability functions, and paintboxes.

    Examples
    --------
    >>> from bnp_models import processes
    >>> processes.simulate_frequency_model(100, [0.9, 0.5], random_seed=1).shape
    (100, 2)
    """
    q = check_array("frequencies", frequencies, PROBABILITY).ravel()
    n, rng = check_count("n", n), np.random.default_rng(random_seed)
    sizes = rng.binomial(n, q)
    held = np.arange(n)[:, None] < rng.permutation(sizes[sizes > 0])
    return rng.permuted(held, axis=0).astype(np.int8)


def log_frequency_efpf(sizes: ArrayLike, n: int, frequencies: ArrayLike) -> float:
    """Return the log EFPF of independent features with fixed frequencies.

    As in `log_efpf`, the features are in uniformly random order. For random frequencies, average
    the probability over them.

    Parameters
    ----------
    sizes : array_like of int
        How many rows hold each non-empty feature.
    n : int
        The number of rows.
    frequencies : array_like
        One probability per feature.

    Returns
    -------
    float

    References
    ----------
    Broderick, Pitman and Jordan (2013). Feature allocations, probability functions, and paintboxes.

    Examples
    --------
    >>> from bnp_models import processes
    >>> import math
    >>> round(math.exp(processes.log_frequency_efpf([1], 2, [0.5])), 3)
    0.25
    """
    n, q = check_count("n", n), check_array("frequencies", frequencies, PROBABILITY).reshape(-1, 1)
    sizes = check_sizes(sizes, n, minimum_length=0)
    kinds, multiplicities = np.unique(sizes, return_counts=True)
    used, unused = xlogy(kinds, q) + xlog1py(n - kinds, -q), xlog1py(n, -q[:, 0])
    total = log_assignments(used, unused, multiplicities)[tuple(multiplicities)]
    return float(total - gammaln(len(sizes) + 1))


def simulate_ibp(
    n: int,
    gamma: float,
    theta: float = 1.0,
    K: float = math.inf,
    *,
    method: str = "buffet",
    random_seed: Seed = None,
) -> np.ndarray:
    """Draw a feature allocation.

    Parameters
    ----------
    n, gamma, theta, K
        As in `log_efpf`.
    method : {"buffet", "frequencies"}, default "buffet"
        Serve the rows one by one, which lists features in the order they were first taken. Or
        draw frequencies first (`beta_frequencies`, or K of them for the finite approximation),
        which lists them in random order.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray
        A binary matrix of rows by non-empty features.

    References
    ----------
    Griffiths and Ghahramani (2011). The Indian buffet process: an introduction and review.

    Examples
    --------
    >>> from bnp_models import processes
    >>> len(processes.simulate_ibp(10, gamma=3.0, random_seed=1))
    10
    """
    n, (gamma, theta, K) = check_count("n", n), _check(gamma, theta, K)
    rng, mass = np.random.default_rng(random_seed), theta * gamma
    if check_choice("method", method, ("buffet", "frequencies")) == "frequencies":
        if 10**8 < K < math.inf:
            raise ValueError(f"K = {K:g} frequencies do not fit in memory. Use method='buffet'.")
        if math.isinf(K):
            q = beta_frequencies(gamma, theta, random_seed=rng)
        else:
            q = rng.beta(mass / K, theta, int(K))
        return simulate_frequency_model(n, q, random_seed=rng)
    first_rows = opening_steps(rng, mass, theta, n, K)
    z = np.zeros((n, len(first_rows)), np.int8)
    for column, first in zip(z.T, first_rows, strict=True):
        _serve(rng, column, int(first), mass / K, theta)
    return z


@lean
def _serve(
    rng: np.random.Generator, column: np.ndarray, first: int, step: float, theta: float
) -> None:
    """Offer one dish to each row after the one that first took it."""
    column[first], size = 1, 1
    for row in range(first + 1, len(column)):
        column[row] = rng.random() * (row + theta + step) < size + step
        size += column[row]
