"""Does the number of non-degenerate sparse CRPs converge to gamma * H_d(N - 1)?

Three routes produce counts, and none of them uses the law under test. `limit_verdict` judges them.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pymc as pm
import xarray as xr

from bnp_models._pymc.counts import count_used
from bnp_models._pymc.gibbs import Gibbs
from bnp_models._pymc.workers import choose_cores, script_hidden
from bnp_models.data.arguments import Seed, check_choice, check_count, check_size
from bnp_models.diagnostics.limit_verdict import judge
from bnp_models.priors.sparse_crp import SparseCRPProduct
from bnp_models.processes.sparse_crp import check_product, simulate_sparse_crps

ROUTES = ("seating", "urns", "gibbs")
CHAINS = 4
# Above these sizes a route takes minutes for the default number of draws, so it is left out.
MOST_SEATS = 10**7
MOST_GIBBS_ROWS = 500


def check_sparse_crp_limit(
    n: int = 100,
    gamma: float = 5.0,
    discount: float = 0.4,
    M: Sequence[float] = (10, 100, 1000, 10_000),
    *,
    draws: int = 1000,
    routes: Sequence[str] | None = None,
    cores: int | None = None,
    random_seed: Seed = None,
) -> xr.Dataset:
    """Check by simulation that the count of non-degenerate restaurants follows its law and limit.

    The count should be binomial for finite M and Poisson in the limit, with a mean that falls
    short of ``gamma * H_d(n - 1)`` by ``constant / M`` to first order. Three independent routes
    test that: seating every customer in each of M restaurants, the urn scheme of the infinite
    product, and our Gibbs step run on the prior through ``pm.sample``.

    Parameters
    ----------
    n : int, default 100
        The number of customers; at least 2.
    gamma : float, default 5
    discount : float, default 0.4
    M : sequence of int, default (10, 100, 1000, 10000)
        The numbers of restaurants. Infinity is always added.
    draws : int, default 1000
        Counts simulated for each route and M. The Gibbs route stores twice as many, over four
        chains.
    routes : sequence of {"seating", "urns", "gibbs"}, optional
        Default: all, but for seating where n * M is over 1e7 and Gibbs where n is over 500.
    cores : int, optional
        Processes for the Gibbs route. Default: as in `sample`.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    xarray.Dataset
        By ``route`` and ``M``: the simulated ``mean``, ArviZ's ``mcse``, ``ess`` and ``r_hat``,
        z-scores for the mean and for the whole law, a ``gap_verdict`` on the 1/M rate, the
        ``verdict``, and the ``frequency`` of each count. By ``M``: ``exact_mean``, ``exact_pmf``
        and ``exact_gap``. Also ``limit`` and ``gap_constant``. The attribute ``verdict`` is
        "confirmed", "rejected" or "undecided", and ``message`` says why.
        `bnp_models.plots.limit` draws it.

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> result = bnp.check_sparse_crp_limit(10, 1.0, 0.3, M=[30], random_seed=1)
    >>> result.attrs["verdict"]
    'confirmed'
    """
    n, draws = check_count("n", n, 2), check_count("draws", draws, 8)
    gamma, discount, _ = check_product(gamma, discount)
    sizes = sorted({check_size("M", m) for m in np.ravel(np.array(M, object))} | {math.inf})
    for route in [routes] if isinstance(routes, str) else routes or ():
        check_choice("A route", route, ROUTES)
    rng, counts = np.random.default_rng(random_seed), {}
    for route, size in _plan(n, sizes, routes):
        if route == "gibbs":
            counts[route, size] = gibbs_counts(rng, n, gamma, discount, size, draws, cores)
        else:
            drawn = (
                simulate_sparse_crps(n, gamma, discount, size, method=route, random_seed=rng)
                for _ in range(draws)
            )
            counts[route, size] = np.array([[z.shape[1] for z in drawn]])
    if not counts:
        raise ValueError("No route applies: seating needs a finite M.")
    return judge(counts, n, gamma, discount, sizes)


def _plan(n: int, sizes: list[float], routes: Sequence[str] | None) -> Iterator[tuple[str, float]]:
    for route in ROUTES:
        for size in sizes:
            applies = route == "gibbs" or math.isinf(size) == (route == "urns")
            quick = {"seating": n * size <= MOST_SEATS, "gibbs": n <= MOST_GIBBS_ROWS}
            if applies and (quick.get(route, True) if routes is None else route in routes):
                yield route, size


def gibbs_counts(
    rng: np.random.Generator,
    n: int,
    gamma: float,
    discount: float,
    M: float,
    draws: int,
    cores: int | None,
) -> np.ndarray:
    """Return the count in each draw of chains that start with no restaurant."""
    with pm.Model() as model, script_hidden():
        z = SparseCRPProduct("z", gamma, discount, n=n, M=M)
        pm.Deterministic("count", count_used(z))
        idata = pm.sample(
            draws // 2,
            tune=50,
            chains=CHAINS,
            cores=choose_cores(model, CHAINS, cores),
            step=Gibbs(sweeps=max(2, n // 12)),  # A large table lives for about n sweeps.
            var_names=["count"],
            random_seed=rng.integers(2**32),
            compute_convergence_checks=False,
            quiet=True,
        )
    counts = idata["posterior"]["count"].values
    if counts.shape != (CHAINS, draws // 2):  # PyMC takes Ctrl-C as a request for fewer draws.
        raise KeyboardInterrupt
    return counts
