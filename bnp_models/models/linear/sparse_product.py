"""The product of M sparse Chinese restaurant processes, with additive effects."""

import math

import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models._pymc.remaking import remakeable
from bnp_models.data.arguments import (
    DISCOUNT,
    POSITIVE,
    ColumnTypes,
    FactorCount,
    Hyper,
    MissingCodes,
    TableLike,
    check_cap,
    check_size,
)
from bnp_models.models.linear import factory, reading
from bnp_models.moves.features.sampler import FeaturePrior
from bnp_models.priors.sparse_crp import SparseCRPProduct
from bnp_models.processes import restaurant_count

USUAL_SLOTS = 24
VALUES_PER_SLOT = 5
DEFAULT_DISCOUNT = 0.3
PILOT_CAPS = {"max_features": 40, "max_values": 120}  # Those of the pilot search cannot grow.


@remakeable
def sparse_crp_product(
    data: TableLike,
    *,
    M: float = math.inf,
    gamma: Hyper = None,
    discount: Hyper = DEFAULT_DISCOUNT,
    noise_sd: Hyper = None,
    effect_sd: Hyper = None,
    standardize: bool = False,
    intercept_prior: tuple[ArrayLike, float] | None = None,
    n_factors: FactorCount = "auto",
    covariates: TableLike = None,
    noise_per_column: bool = False,
    max_features: int | None = None,
    max_values: int | None = None,
    types: ColumnTypes = None,
    missing: MissingCodes = None,
    name: str = "",
) -> pm.Model:
    """Build a model in which several hidden categorical factors each add an effect to a row.

    Each factor is a restaurant with concentration ``-discount + gamma / M``, and its values are
    the tables. It is an ANOVA whose factors and levels are unknown: effects are centred over the
    rows, so a restaurant with one table adds nothing. Hyperparameters take a number, which fixes
    them, or a PyMC variable or ``.dist()``, which is then their prior.

    Parameters
    ----------
    data : array, pandas or polars frame, or xarray object
        Numeric, with at least two observations as rows. Cells may be missing.
    M : int or math.inf, default math.inf
        The number of restaurants. It does not affect the cost.
    gamma : optional
        Larger values favour more factors. Default: learned under a Gamma(1, 1) prior.
    discount : default 0.3
        In [0, 1). Larger values favour more values per factor; at 0 nearly all have two.
    noise_sd, effect_sd, standardize, intercept_prior, types, missing, name
        As in `ibp_linear_gaussian`.
    n_factors, covariates, noise_per_column
        As there too. `n_factors` counts continuous factors, beside the categorical ones.
    max_features, max_values : int, optional
        Storage for this many factors, and for this many values over all of them. They change the
        posterior only if they are reached, and then you are warned. The defaults start at 24
        factors, or more if a fixed `gamma` expects more, and 120 values for every 24. `sample`
        raises them as needed.

    Returns
    -------
    pymc.Model
        The model in context, or else a new one. It has ``z`` (row, feature), ``n_active``,
        ``intercept``, the learned hyperparameters, the data ``y``, and ``effects`` (value, column)
        before centring, with the active features' values laid end to end.

    References
    ----------
    Gal, Iwata and Ghahramani. An infinite product of sparse Chinese restaurant processes. Talk.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> data, truth = bnp.datasets.make_factors(300, levels=(2, 3), random_seed=1)
    >>> bnp.sparse_crp_product(data, M=1e9)["z"].type.shape
    (300, 24)
    """
    discount = check_hyper("discount", DEFAULT_DISCOUNT if discount is None else discount, DISCOUNT)
    M, gamma = check_size("M", M), check_hyper("gamma", gamma, POSITIVE)
    options = reading.Options(
        True, standardize, intercept_prior, n_factors, covariates, noise_per_column
    )
    cells = reading.read(data, options, types, missing)
    n = len(cells.table.rows)
    if max_features is None:
        max_features = factory.default_slots(USUAL_SLOTS, restaurant_count, n, gamma, discount)
    slots = check_cap("max_features", max_features)
    values = VALUES_PER_SLOT * max(slots, USUAL_SLOTS) if max_values is None else max_values
    values = check_cap("max_values", values, 2)

    def structure(builder: Builder, gamma: TensorVariable) -> TensorVariable:
        d = builder.hyper("discount", discount)
        return SparseCRPProduct.dist(gamma, d, n=n, M=M, max_features=slots, max_values=values)

    hypers = {"gamma": gamma, "noise_sd": noise_sd, "effect_sd": effect_sd}
    return factory.build("sparse_crp_product", name, cells, structure, hypers, _default_prior)


def _default_prior(n: int) -> tuple[FeaturePrior, dict[str, float]]:
    z = SparseCRPProduct.dist(1.0, DEFAULT_DISCOUNT, n=n, **PILOT_CAPS)
    return z.owner.op, {"discount": DEFAULT_DISCOUNT}
