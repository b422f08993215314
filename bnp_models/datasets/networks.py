"""Networks with a known answer."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from bnp_models.data.arguments import Seed, check_array, check_count, check_number
from bnp_models.datasets.synthetic import Simulated


def make_network(
    n: int = 150,
    levels: Sequence[int] = (2, 3),
    *,
    strength: float | Sequence[float] = 2.0,
    bias: float = -3.0,
    directed: bool = False,
    random_seed: Seed = None,
) -> Simulated:
    """Draw a network whose nodes have several crossed categorical attributes.

    Parameters
    ----------
    n : int, default 150
        The number of nodes.
    levels : sequence of int, default (2, 3)
        Each attribute's number of equally likely values.
    strength : float, or one for each attribute, default 2
        What sharing a value adds to the log odds of a link. If negative, like avoids like.
    bias : float, default -3
        The log odds of a link between nodes that share no value.
    directed : bool, default False
        Whether the two directions of a pair are drawn separately.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    data : numpy.ndarray
        The adjacency matrix.
    truth : dict
        ``z`` and ``link_probabilities``.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> links, truth = bnp.datasets.make_network(50, (2, 3), random_seed=1)
    >>> links.shape, truth["z"].shape
    ((50, 50), (50, 2))
    """
    rng, n = np.random.default_rng(random_seed), check_count("n", n, 2)
    strengths = check_array("strength", strength)
    if strengths.shape not in ((), (len(levels),)):
        raise ValueError(f"strength must be one number, or one for each of {len(levels)} levels.")
    z = rng.integers([check_count("Each of levels", k, 2) for k in levels], size=(n, len(levels)))
    p = expit(check_number("bias", bias) + ((z[:, None] == z) * strengths).sum(2))
    np.fill_diagonal(p, 0.0)
    links = (rng.random((n, n)) < p).astype(int)
    links = links if directed else np.triu(links) + np.triu(links).T
    return links, {"z": z, "link_probabilities": p}
