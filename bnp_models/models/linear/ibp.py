"""The Indian buffet linear-Gaussian model."""

import math

import pymc as pm
from numpy.typing import ArrayLike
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
    check_size,
)
from bnp_models.models.linear import factory, reading
from bnp_models.models.linear.result import LinearResult
from bnp_models.moves.features.sampler import FeaturePrior
from bnp_models.priors.ibp import IBP
from bnp_models.processes import feature_count
from bnp_models.results.component import Arguments

USUAL_SLOTS = 30
PILOT_SLOTS = 60  # Those of the pilot search cannot grow.


@remakeable
def ibp_linear_gaussian(
    data: TableLike,
    *,
    K: float = math.inf,
    gamma: Hyper = None,
    theta: Hyper = 1.0,
    noise_sd: Hyper = None,
    effect_sd: Hyper = None,
    intercept: bool | None = None,
    standardize: bool = False,
    intercept_prior: tuple[ArrayLike, float] | None = None,
    n_factors: FactorCount = "auto",
    covariates: TableLike = None,
    noise_per_column: bool = False,
    max_features: int | None = None,
    types: ColumnTypes = None,
    missing: MissingCodes = None,
    name: str = "",
) -> pm.Model:
    """Build a model in which each row is the sum of the binary features that it holds, plus noise.

    ``X = Z A + E``, with ``Z`` from the Indian buffet process and normal ``A`` and ``E``.
    Hyperparameters take a number, which fixes them, or a PyMC variable or ``.dist()``, which is
    then their prior.

    Parameters
    ----------
    data : array, pandas or polars frame, or xarray object
        Numeric, with observations as rows. Cells may be missing.
    K : int or math.inf, default math.inf
        If finite, the approximation with K columns.
    gamma : optional
        The mean number of features per row. Default: learned under a Gamma(1, 1) prior.
    theta : default 1
        Larger values make rows share fewer features.
    noise_sd, effect_sd : optional
        Standard deviations of the noise and of the effects' entries. Default: learned, under
        priors that scale with the data.
    intercept : bool, optional
        Give each column a mean, and centre the features' contributions over the rows. Without
        it, a row with no feature is zero. By default there is one only if the model has
        continuous factors, or another option needs it.
    standardize : bool, default False
        Measure both scales in each column's standard deviations, and add an intercept. Effects
        stay in the data's units.
    intercept_prior : (mean, sd), optional
        The intercept's normal prior, which adds one. Default: the data's means, and ten times
        its spread.
    n_factors : int or "auto", default "auto"
        Add up to this many continuous factors, at most 50, for what varies smoothly, such as size
        or lighting. Those that are not needed shrink away. There are never more than the columns
        less one, or a quarter of the rows. With ``"auto"``, a short search adds factors only if
        features alone would have to cut up such a trend, and a `DataWarning` then says so. With 0
        the model is always that of Griffiths and Ghahramani.
    covariates : table, or names of columns of `data`, optional
        Known predictors, with no missing cell. Numbers get one effect on each column, and labels
        one for each level but the first. They add an intercept.
    noise_per_column : bool, default False
        Give each column its own `noise_sd`, and add an intercept. `effect_sd` and the intercept's
        prior are then in multiples of a column's noise, so the columns' units do not matter.
    max_features : int, optional
        Storage for this many features. It changes the posterior only if it is reached, and then
        you are warned. The default starts at 30, or more if a fixed `gamma` expects more, and
        `sample` raises it as needed.
    types : dict, optional
        A column's name mapped to ``"real"``, which models it even if it looks like an identifier,
        or to ``"ignore"``. A covariate may be ``"real"`` or ``"categorical"``.
    missing : list or dict, optional
        The codes that mean "no answer", as in `dp_mixture`.
    name : str, optional
        A prefix for the variables, as in ``name::z``, to put several components in one model.

    Returns
    -------
    pymc.Model
        The model in context, or else a new one. It has ``z`` (row, feature), ``n_active``,
        ``effects`` (feature, column), the learned hyperparameters, and the data ``y``. Factors add
        ``factor_scores``, ``loadings`` and ``loading_sd``, which `factors` summarises. Covariates
        add ``covariate_effects`` (covariate, column), which `summary` shows.

    References
    ----------
    Griffiths and Ghahramani (2011). The Indian buffet process: an introduction and review.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> images, truth = bnp.datasets.make_shapes(100, random_seed=1)
    >>> bnp.ibp_linear_gaussian(images)["effects"].type.shape
    (30, 36)

    Under a trend, the model gets factors and an intercept.

    >>> import warnings
    >>> lit, truth = bnp.datasets.make_shapes(100, trends=[2.0], random_seed=1)
    >>> with warnings.catch_warnings(action="ignore", category=bnp.DataWarning):
    ...     bnp.ibp_linear_gaussian(lit)["loadings"].type.shape
    (8, 36)
    """
    K, theta = check_size("K", K), check_hyper("theta", 1.0 if theta is None else theta, POSITIVE)
    gamma = check_hyper("gamma", gamma, POSITIVE)
    options = reading.Options(
        intercept, standardize, intercept_prior, n_factors, covariates, noise_per_column
    )
    cells = reading.read(data, options, types, missing)
    n = len(cells.table.rows)
    if max_features is None:
        max_features = factory.default_slots(USUAL_SLOTS, feature_count, n, gamma, theta)
    slots = check_cap("max_features", max_features)

    def structure(builder: Builder, gamma: TensorVariable) -> TensorVariable:
        return IBP.dist(gamma, builder.hyper("theta", theta), n=n, K=K, max_features=slots)

    hypers = {"gamma": gamma, "noise_sd": noise_sd, "effect_sd": effect_sd}
    return factory.build("ibp_linear_gaussian", name, cells, structure, hypers, _default_prior)


def _default_prior(n: int) -> tuple[FeaturePrior, dict[str, float]]:
    return IBP.dist(1.0, n=n, max_features=PILOT_SLOTS).owner.op, {"theta": 1.0}


def arguments(part: LinearResult) -> Arguments:
    """Return what a result's model was built from."""
    data, given = factory.arguments(part)
    return data, given | {"intercept": given["intercept_prior"] is not None}
