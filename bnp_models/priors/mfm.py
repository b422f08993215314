"""The mixture of finite mixtures (Miller and Harrison, 2018).

There are k ~ p(k) components, with Dirichlet(g) weights. N rows then fall into a partition with t
tables of sizes n_j with probability

    V_N(t) prod_j (g)_{n_j},     V_N(t) = sum over k >= t of p(k) k! / (k - t)! / (g k)_N.

In the urn's notation that is d = -g and V(t) = g^t V_N(t). Given t, the posterior of k is
proportional to the k-th term of the sum.
"""

import functools
from collections.abc import Mapping
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import special, stats

from bnp_models._pymc.counts import count_used
from bnp_models._pymc.recipes import SummedOutRV
from bnp_models._pymc.structure import MOST_REDRAWS
from bnp_models.data.arguments import (
    POSITIVE,
    PROBABILITY,
    Domain,
    Hyper,
    check_array,
    check_cap,
    is_symbolic,
)
from bnp_models.errors import CapWarning, warn
from bnp_models.families.family import Law
from bnp_models.moves.partitions.urn import Urn
from bnp_models.priors.observed import Partition
from bnp_models.priors.partitions import PartitionRV
from bnp_models.processes import seating
from bnp_models.processes.counts import CountLaw

MOST_COMPONENTS = 1000  # That a law is tabulated for, unless max_clusters is over half of this.
NEGLIGIBLE = 1e-6  # Of the prior's probability, beyond the table.
TERMS_AT_ONCE = 1_000_000
FORMS = (
    "a distribution of one whole number, such as pm.Poisson.dist(2) or scipy.stats.poisson(2), a "
    "list of probabilities, or a number"
)
_NUMPY = SimpleNamespace(arange=np.arange, where=np.where, abs=np.abs, gammaln=special.gammaln)

type Values = np.ndarray | TensorVariable


def _log_terms(
    xp: ModuleType | SimpleNamespace, n_rows: int, t: Values, log_prior: Values, g: Values | float
) -> TensorVariable:
    """Return the log of each term of V_N(t), for k = 1, 2, ..., in NumPy or in PyTensor."""
    k = xp.arange(1, log_prior.shape[0] + 1) * np.float64(1)
    falling = xp.gammaln(k + 1) - xp.gammaln(xp.abs(k - t) + 1)
    rising = xp.gammaln(g * k + n_rows) - xp.gammaln(g * k)
    return xp.where(k >= t, log_prior + falling - rising, -np.inf)


@functools.lru_cache(maxsize=64)
def _openings(n_rows: int, most: int, log_prior: bytes, g: float) -> np.ndarray:
    table, weights = np.frombuffer(log_prior), np.zeros(most + 1)
    tables = np.arange(min(most + 1, len(table)) + 1)[:, None]
    blocks = np.array_split(tables, min(1 + tables.size * table.size // TERMS_AT_ONCE, len(tables)))
    log_v = np.concatenate(
        [special.logsumexp(_log_terms(_NUMPY, n_rows, t, table, g), axis=1) for t in blocks]
    )
    log_v = log_v[np.isfinite(log_v)]  # No more tables can open than there can be components.
    weights[: len(log_v) - 1] = g * np.exp(np.diff(log_v))
    return weights


@functools.lru_cache(maxsize=256)
def _cumulative(n_rows: int, t: int, log_prior: bytes, g: float) -> np.ndarray:
    return special.softmax(_log_terms(_NUMPY, n_rows, t, np.frombuffer(log_prior), g)).cumsum()


def _draw_components(
    rng: np.random.Generator, n_rows: int, t: int, log_prior: np.ndarray, g: float
) -> int:
    """Draw k given t tables. With no rows and no tables, that is from the prior."""
    cumulative = _cumulative(n_rows, t, log_prior.tobytes(), float(g))
    return 1 + int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))


class MFMRV(PartitionRV):
    """Its first parameter holds log p(k), for k = 1, 2, ..."""

    name = "mfm"
    signature = "(m),()->(n)"
    _print_name = ("MFM", "\\operatorname{MFM}")
    domains = {
        "log_component_prior": Domain("a log probability", closed=True),
        "concentration": POSITIVE,
    }

    @staticmethod
    def urn(n_rows: int, most: int, log_component_prior: np.ndarray, concentration: float) -> Urn:
        weights = _openings(n_rows, most, log_component_prior.tobytes(), concentration)
        return Urn(-concentration, weights)

    @staticmethod
    def rest_weight(
        rng: np.random.Generator,
        n_rows: int,
        n_tables: int,
        log_component_prior: np.ndarray,
        concentration: float,
    ) -> float:
        k = _draw_components(rng, n_rows, n_tables, log_component_prior, concentration)
        return (k - n_tables) * concentration

    def log_v(
        self, n_tables: TensorVariable, log_prior: TensorVariable, g: TensorVariable
    ) -> tuple[TensorVariable, TensorVariable]:
        terms = _log_terms(pt, self.n, n_tables, log_prior, g)
        return n_tables * pt.log(g) + pt.logsumexp(terms), -g

    def seat(
        self, rng: np.random.Generator, log_component_prior: np.ndarray, concentration: float
    ) -> np.ndarray:
        g = float(check_array("concentration", concentration, POSITIVE))
        k = 1 + rng.choice(len(log_component_prior), p=special.softmax(log_component_prior))
        return seating.seat(rng, self.n, (k - 1) * g, -g, 0)  # Given k, it is CRP(k g, -g).

    def seat_within(self, rng: np.random.Generator, **parameters: TensorVariable) -> np.ndarray:
        for _ in range(MOST_REDRAWS):
            if (z := self.seat(rng, **parameters)).max() < self.slots:
                return z
        raise ValueError(f"No draw of the prior fits in max_clusters={self.slots}. Raise it.")


class ComponentsRV(SummedOutRV):
    """The number of components, given the labels."""

    _print_name = ("Components", "\\operatorname{Components}")

    @classmethod
    def of(cls, z: TensorVariable) -> TensorVariable:
        """Return the variable for some labels."""
        if not (is_symbolic(z) and z.owner and isinstance(z.owner.op, MFMRV) and z.ndim == 1):
            raise TypeError("z must be one variable made by bnp.MFM.")
        table = z.owner.op.named(z.owner.inputs)["log_component_prior"]
        if found := [rv.name for rv in rvs_in_graph([table]) if not rv.dtype.startswith("float")]:
            # Its own step would take the number of components as given, and might never move.
            raise ValueError(
                f"components depends on the discrete variable {found[0]!r}, so the number of "
                "components cannot be summed out. Pass a .dist() or a list of probabilities."
            )
        return cls.create(_Components(z.owner.op.n), {"z": z, **z.owner.op.named(z.owner.inputs)})


class _Components(NamedTuple):
    n_rows: int

    def __call__(self, inputs: Mapping[str, TensorVariable]) -> Law:
        z, *parameters = inputs.values()
        terms = _log_terms(pt, self.n_rows, count_used(z), *parameters)
        log_p = terms - pt.logsumexp(terms)

        def logp(k: TensorVariable) -> TensorVariable:
            place = pt.clip(k - 1, 0, log_p.shape[0] - 1)
            return pt.where(pt.eq(place, k - 1), log_p[place], -np.inf)

        return Law(1 + pm.Categorical.dist(pt.exp(log_p)), logp, 1 + pt.argmax(terms))

    def redraw(self, rng: np.random.Generator, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        t = int(np.count_nonzero(np.bincount(inputs["z"])))
        log_prior, g = inputs["log_component_prior"], float(inputs["concentration"])
        return np.array(_draw_components(rng, self.n_rows, t, log_prior, g))


class Tabulated(NamedTuple):
    """A prior on the number of components that `tabulate` has already read."""

    log_prior: Values


def tabulate(components: Hyper | CountLaw | Tabulated, max_clusters: int | None) -> Tabulated:
    """Return log p(k) for k = 1, 2, ..., from any way that `MFM` takes it."""
    if isinstance(components, Tabulated):
        return components
    counts = np.arange(max(MOST_COMPONENTS, 2 * (max_clusters or 0)) + 1)
    law: TensorVariable = stats.poisson(1, loc=1) if components is None else components
    if is_symbolic(law):
        log_p = _symbolic_table(law, counts)
        if rvs_in_graph([log_p]) or not all(map(_is_constant, ancestors([log_p]))):
            total = pt.logsumexp(log_p[1:])
            return Tabulated(pt.where(pt.isinf(total), -np.inf, log_p[1:] - total))
        log_p = log_p.eval(mode="FAST_COMPILE")
    elif hasattr(law, "logpmf") and hasattr(law, "dist"):  # Only a frozen one has the second.
        log_p = law.logpmf(counts)
    elif np.asarray(law).dtype.kind not in "iuf":
        raise TypeError(f"components must be {FORMS}.")
    elif np.ndim(law) == 0:
        k = check_cap("components", np.asarray(law).item())
        log_p = np.where(np.arange(k + 1) == k, 0.0, -np.inf)
    else:
        p = check_array("The probabilities in components", law, PROBABILITY)
        if p.ndim > 1 or abs(p.sum() - 1) > NEGLIGIBLE:
            raise ValueError(
                "A list for components holds the probabilities of 1, 2, 3, ... components, and "
                f"must sum to 1. This one sums to {p.sum():g}."
            )
        log_p = np.append(-np.inf, special.xlogy(1, p))
    return Tabulated(_from_one(log_p))


def _is_constant(variable: TensorVariable) -> bool:
    return variable.owner is not None or isinstance(variable, pt.TensorConstant)


def _from_one(log_p: np.ndarray) -> np.ndarray:
    """Condition a table for k = 0, 1, ... on k >= 1, and drop its impossible end."""
    if np.isnan(log_p).any() or not np.isfinite(log_p[1:]).any():
        raise ValueError(f"components must allow some number from 1 to {len(log_p) - 1}.")
    if (lost := 1 - np.exp(log_p).sum()) > NEGLIGIBLE:
        warn(
            f"components gives probability {lost:.2g} to numbers outside 0 to {len(log_p) - 1}, "
            "which are cut off. Pass a list of probabilities to go further.",
            CapWarning,
        )
    log_p = log_p[1 : np.flatnonzero(np.isfinite(log_p))[-1] + 1]
    return log_p - special.logsumexp(log_p)


def _parents(law: TensorVariable) -> tuple[set[TensorVariable], bool]:
    """Return the model's variables in an expression, and whether it has a ``.dist()`` too."""
    model = pm.Model.get_context(error_if_none=False)
    known = set(model.basic_RVs if model else ())
    upstream = set(ancestors([law], blockers=known))
    return upstream & known, bool((rvs_in_graph([law]) & upstream) - known)


def is_count(components: TensorVariable) -> bool:
    """Tell the number of components itself from a law for it."""
    return components.ndim == 0 and not _parents(components)[1]


def _symbolic_table(law: TensorVariable, counts: np.ndarray) -> TensorVariable:
    """Tabulate a ``.dist()``, a model's vector of probabilities, or its variable for k itself."""
    parents, is_law = _parents(law)
    fixed = not rvs_in_graph([law])
    if fixed:  # Such as pm.Data. Check what it holds now.
        tabulate(law.eval(mode="FAST_COMPILE"), None)
    if law.ndim == 1 and not is_law:
        return pt.concatenate([[-np.inf], pt.log(law)])
    if law.ndim or (law.dtype.startswith("float") and not fixed):
        raise ValueError(f"components must be {FORMS}.")
    if not is_law:
        return pt.where(pt.eq(counts, law), np.float64(0), -np.inf)
    stand_ins, value = {rv: rv.type() for rv in parents}, law.type()
    log_p = pm.logp(graph_replace(law, stand_ins), value)
    restored = {stand_in: rv for rv, stand_in in stand_ins.items()}
    return vectorize_graph(log_p, {value: pt.constant(counts)} | restored)


class MFM(Partition):
    """The mixture of finite mixtures: a random partition of `n` rows, as one label per row.

    There is a random number of components, with symmetric Dirichlet weights. Unlike a `CRP`'s, the
    number of clusters stops growing with the rows.

    Parameters
    ----------
    components : optional
        The prior on the number of components: a PyMC ``.dist()``, a frozen SciPy distribution, or
        the probabilities of 1, 2, 3, ... components. It is conditioned on at least one, and a
        distribution on at most 1,000. A number fixes it. Default: 1 + Poisson(1).
    concentration : tensor_like, default 1
        The Dirichlet's parameter for each component. Smaller values allow smaller clusters.
    n, max_clusters, observed : optional
        As in `CRP`, whose notes apply here too.

    Notes
    -----
    The number of components is summed out; `n_components` puts it back. If `components` is itself
    a variable of the model, it is that number, and chains mix far more slowly.

    References
    ----------
    Miller and Harrison (2018). Mixture models with a prior on the number of components.

    Examples
    --------
    >>> import bnp_models as bnp, pymc as pm
    >>> z = bnp.MFM.dist(components=[0.5, 0.5], n=2)
    >>> round(float(pm.math.exp(pm.logp(z, [0, 1])).eval()), 4)
    0.1667
    """

    rv_type = MFMRV
    rv_op = staticmethod(MFMRV.apply)

    @classmethod
    def dist(
        cls,
        components: Hyper | CountLaw = None,
        concentration: Hyper = 1.0,
        *,
        n: int | None = None,
        max_clusters: int | None = None,
        **kwargs: object,
    ) -> TensorVariable:
        """Create the variable outside a model."""
        if not is_symbolic(concentration):
            check_array("concentration", concentration, POSITIVE)
        op = MFMRV.of(n, max_clusters, kwargs)
        (log_prior,) = tabulate(components, max_clusters)
        return super().dist([log_prior, concentration], op=op, **kwargs)

    @staticmethod
    def n_components(name: str, z: TensorVariable) -> TensorVariable:
        """Add to the model the number of components behind the labels `z`.

        It counts those that no row has too. Nothing else may depend on it.

        Examples
        --------
        >>> import bnp_models as bnp, pymc as pm
        >>> with pm.Model():
        ...     k = bnp.MFM.n_components("k", bnp.MFM("z", n=10, max_clusters=10))
        """
        return pm.modelcontext(None).register_rv(ComponentsRV.of(z), name)
