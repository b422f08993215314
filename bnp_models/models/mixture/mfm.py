"""The mixture of finite mixtures."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models._pymc.remaking import remakeable
from bnp_models.data.arguments import (
    POSITIVE,
    ColumnTypes,
    FactorCount,
    Hyper,
    MissingCodes,
    TableLike,
    check_cap,
    is_symbolic,
)
from bnp_models.models.mixture import bases, factory
from bnp_models.models.mixture.factory import MOST_DEFAULT_SLOTS, build, usual_slots
from bnp_models.models.mixture.reading import read
from bnp_models.priors.mfm import MFM, ComponentsRV, Tabulated, is_count, tabulate
from bnp_models.processes.counts import CountLaw
from bnp_models.results.component import Arguments, Component

TABLE = "log_component_prior"


@remakeable
def mfm_mixture(
    data: TableLike,
    *,
    components: Hyper | CountLaw = None,
    concentration: Hyper = 1.0,
    base: bases.Measures = None,
    max_clusters: int | None = None,
    types: ColumnTypes = None,
    missing: MissingCodes = None,
    frequencies: TableLike = None,
    covariates: TableLike = None,
    n_factors: FactorCount = "auto",
    name: str = "",
) -> pm.Model:
    """Build a finite mixture with a prior on its number of components.

    Where `dp_mixture` expects ever more small clusters as rows are added, this model can settle on
    a number. That number is right only if the clusters have the base measure's shape.

    Parameters
    ----------
    data, base, types, missing, name
        As in `dp_mixture`.
    components : optional
        The prior on the number of components: a PyMC ``.dist()``, a frozen SciPy distribution, or
        the probabilities of 1, 2, 3, ... components. It is conditioned on at least one. A number
        fixes it. Default: 1 + Poisson(1). See `MFM`.
    concentration : default 1
        The weights are Dirichlet, with this parameter for each component. A PyMC variable or
        ``.dist()`` is its prior.
    max_clusters : int, optional
        As in `dp_mixture`.

    Returns
    -------
    pymc.Model
        As from `dp_mixture`, and with ``n_components``. Unlike ``n_clusters``, that also counts
        the components that no row belongs to.

    References
    ----------
    Miller and Harrison (2018). Mixture models with a prior on the number of components.

    Examples
    --------
    >>> import bnp_models as bnp, pymc as pm
    >>> model = bnp.mfm_mixture(bnp.datasets.galaxies(), components=pm.Geometric.dist(0.2))
    >>> [variable.name for variable in model.free_RVs][:2]
    ['z', 'n_components']
    """
    g = check_hyper("concentration", 1.0 if concentration is None else concentration, POSITIVE)
    cap = None if max_clusters is None else check_cap("max_clusters", max_clusters)
    (log_prior,) = tabulate(components, cap)
    reading = read(data, base, types, missing, frequencies, covariates, n_factors)
    usual = usual_slots(reading.bases)
    if not is_symbolic(log_prior):
        likely = 1 + np.exp(log_prior).cumsum().searchsorted(0.99)
        cap = min(cap or int(np.clip(likely, usual, MOST_DEFAULT_SLOTS)), len(log_prior))

    def labels(builder: Builder, n: int, slots: int) -> TensorVariable:
        prior = Tabulated(builder.hyper(TABLE, log_prior, summarised=False))
        return MFM.dist(prior, builder.hyper("concentration", g), n=n, max_clusters=slots)

    given = is_symbolic(components) and is_symbolic(log_prior) and is_count(components)
    counts = {"n_components": (lambda _: 1 + pt.argmax(log_prior)) if given else ComponentsRV.of}
    return build("mfm_mixture", name, reading, labels, cap or usual, counts)


def arguments(part: Component) -> Arguments:
    """Return what a result's model was built from."""
    data, given = factory.arguments(part)
    return data, {"components": Tabulated(np.array(given.pop(TABLE)))} | given
