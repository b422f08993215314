"""The Dirichlet-process and Pitman-Yor mixture."""

import math

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models._pymc.remaking import remakeable
from bnp_models.data.arguments import (
    DISCOUNT,
    FINITE,
    ColumnTypes,
    FactorCount,
    Hyper,
    MissingCodes,
    TableLike,
    is_symbolic,
)
from bnp_models.models.mixture.bases import Measures
from bnp_models.models.mixture.factory import MOST_DEFAULT_SLOTS, build, usual_slots
from bnp_models.models.mixture.reading import read
from bnp_models.moves.hyperpriors import GammaPrior
from bnp_models.priors.crp import CRP, check_crp_arguments


@remakeable
def dp_mixture(
    data: TableLike,
    *,
    concentration: Hyper = None,
    discount: Hyper = 0.0,
    base: Measures = None,
    max_clusters: int | None = None,
    types: ColumnTypes = None,
    missing: MissingCodes = None,
    frequencies: TableLike = None,
    covariates: TableLike = None,
    n_factors: FactorCount = "auto",
    name: str = "",
) -> pm.Model:
    """Build a mixture with an unknown number of clusters.

    The rows are partitioned by a Chinese restaurant process, and each cluster draws its
    parameters from the base measure. Hyperparameters take a number, which fixes them, or a PyMC
    variable or ``.dist()``, which is then their prior.

    Parameters
    ----------
    data : array, pandas or polars frame, or xarray object
        Rows are observations. Columns may be real, positive, proportions, counts, ordinal, binary
        or categorical, and cells may be missing or censored, as in ``"<0.5"``.
        `column_types` shows how they are read.
    concentration : optional
        Larger values favour more clusters. Default: learned under a Gamma(1, 1) prior.
    discount : default 0
        In [0, 1). Above zero the prior is Pitman-Yor, with many small clusters.
    base : base measure or list of them, optional
        One for each type of column that should not have its default. A single measure, not in a
        list, also makes every numeric column its type, unless it is `PooledStudentT`. That is the
        default of every numeric or ordered column, and labels have `BetaBernoulli` or
        `DirichletCategorical`. `NormalInverseWishart` and `NormalInverseGamma` give the textbook
        Gaussian mixtures.
    max_clusters : int, optional
        Storage for this many clusters. It changes the posterior only if it is reached, and then
        you are warned. The default starts at 24 to 50, or more if the prior expects many, and
        `sample` raises it as needed.
    types : dict or str, optional
        Overrides the inferred column types; see `column_types`.
    missing : list or dict, optional
        The codes that mean "no answer", for all columns or by column. ``[]`` says that there are
        none. Default: codes such as 99 or -9 that stand apart from their column's other values.
    frequencies : str, or a whole number for each row, optional
        How many times each row was seen, or the column that says so. The model is that of the
        table with its rows repeated, and each copy keeps its row's label.
    covariates : table, or names of columns of `data`, optional
        Known predictors with no missing cell, such as batch, age or sex. They shift the numeric
        and ordered columns alike in all clusters. A number gets one effect on each column, and a
        label one for each level but the first.
    n_factors : int or "auto", default "auto"
        A wide table is clustered by a few factor scores, and the data decide how many. A table is
        wide with over 40 numeric columns, or with over 12 and under five rows for each. A
        number, at most 50, makes any table wide and bounds the factors, and 0 turns them off.
    name : str, optional
        A prefix for the variables, as in ``name::z``, to put several components in one model.

    Returns
    -------
    pymc.Model
        The model in context, or else a new one. It has the labels ``z``, ``n_clusters``, the
        clusters' parameters (zero in empty slots), the learned hyperparameters, and the data ``y``.
        Covariates add ``covariate_effects``. A wide table's clusters have parameters of their
        scores, and it adds ``intercept``, ``noise_sd`` and ``loadings``; see `factors`.

    References
    ----------
    Escobar and West (1995). Bayesian density estimation and inference using mixtures.
    Neal (2000). Markov chain sampling methods for Dirichlet process mixture models.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> model = bnp.dp_mixture(bnp.datasets.galaxies())
    >>> [variable.name for variable in model.deterministics][:3]
    ['n_clusters', 'cluster_mean', 'cluster_variance']
    """
    discount = check_hyper("discount", 0.0 if discount is None else discount, DISCOUNT)
    concentration = check_hyper("concentration", concentration, FINITE)
    check_crp_arguments(concentration, discount)
    reading = read(data, base, types, missing, frequencies, covariates, n_factors)
    if max_clusters is None:
        expected = _expected_slots(len(reading.rows), concentration, discount)
        max_clusters = max(usual_slots(reading.bases), expected)

    def labels(builder: Builder, n: int, slots: int) -> TensorVariable:
        c = GammaPrior(1, 1) if concentration is None else concentration
        c, d = builder.hyper("concentration", c), builder.hyper("discount", discount)
        return CRP.dist(c, d, n=n, max_clusters=slots)

    return build("dp_mixture", name, reading, labels, max_clusters)


def _expected_slots(
    n_rows: int,
    concentration: np.ndarray | TensorVariable | None,
    discount: np.ndarray | TensorVariable,
) -> int:
    """Leave room for about twice the clusters that the prior expects."""
    c = 1.0 if concentration is None or is_symbolic(concentration) else max(float(concentration), 1)
    d = 0.25 if is_symbolic(discount) else float(discount)
    growth = math.log1p(n_rows / c)
    expected = c * math.expm1(d * growth) / d if d else c * growth
    return int(min(2 * expected, MOST_DEFAULT_SLOTS))
