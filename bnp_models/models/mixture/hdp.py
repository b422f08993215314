"""The hierarchical Dirichlet-process mixture."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import Builder
from bnp_models._pymc.remaking import remakeable
from bnp_models.data.arguments import ColumnTypes, FactorCount, Hyper, MissingCodes, TableLike
from bnp_models.data.covariates import without
from bnp_models.data.groups import split_groups
from bnp_models.models.mixture import bases, factory
from bnp_models.models.mixture.factory import build, usual_slots
from bnp_models.models.mixture.reading import read
from bnp_models.models.mixture.result import GroupedResult
from bnp_models.priors.hdp import add_tables, check_concentrations
from bnp_models.results.component import Arguments


@remakeable
def hdp_mixture(
    data: TableLike,
    groups: TableLike,
    *,
    concentration: Hyper = None,
    group_concentration: Hyper = None,
    base: bases.Measures = None,
    max_clusters: int | None = None,
    types: ColumnTypes = None,
    missing: MissingCodes = None,
    frequencies: TableLike = None,
    covariates: TableLike = None,
    n_factors: FactorCount = "auto",
    name: str = "",
) -> pm.Model:
    """Build a mixture for rows in known groups, which share clusters but weigh them differently.

    A top-level Dirichlet process draws the clusters, and each group draws its own weights for them
    from a Dirichlet process around the top level's. Hyperparameters take a number, which fixes
    them, or a PyMC variable or ``.dist()``, which is then their prior.

    Parameters
    ----------
    data : array, pandas or polars frame, or xarray object
        As in `dp_mixture`.
    groups : str, or a label for each row
        The name of a column of `data`, which is then not modelled, or the labels themselves. None
        may be missing, and there may be up to 10,000 groups.
    concentration : optional
        Of the top level. Larger values favour more clusters. Default: learned under Gamma(1, 1).
    group_concentration : optional
        Larger values make the groups' weights more alike. Default: learned under Gamma(1, 0.1).
    base, max_clusters, types, missing, frequencies, covariates, n_factors, name
        As in `dp_mixture`.

    Returns
    -------
    pymc.Model
        As from `dp_mixture`. It also has ``tables``, which seats each group's rows as in the
        Chinese restaurant franchise. `weights` gives each group's weights.

    References
    ----------
    Teh, Jordan, Beal and Blei (2006). Hierarchical Dirichlet processes.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> birds = bnp.datasets.penguins()[["island", "bill_length_mm", "bill_depth_mm"]]
    >>> [variable.name for variable in bnp.hdp_mixture(birds, "island").free_RVs][:4]
    ['concentration', 'group_concentration', 'tables', 'z']
    """
    hypers = check_concentrations(concentration, group_concentration)
    data, known = split_groups(data, groups, missing)
    (column,) = known.columns
    if isinstance(covariates, str | list | tuple) and column.name in np.ravel(covariates).tolist():
        raise ValueError(
            f"{column.name!r} gives the groups. To make it a covariate too, copy it to a column "
            "with another name."
        )
    types, missing = without(types, known.names), without(missing, known.names)
    reading = read(
        data, base, types, missing, frequencies, covariates, n_factors, known.values[:, 0]
    )

    def labels(builder: Builder, n: int, slots: int) -> TensorVariable:
        return add_tables(
            builder, known.values[reading.rows, 0], len(column.levels), slots, *hypers
        )

    cap = usual_slots(reading.bases) if max_clusters is None else max_clusters
    keys, details = ["groups", "tables"], {"group_column": [column]}
    return build("hdp_mixture", name, reading, labels, cap, keys=keys, details=details)


def arguments(part: GroupedResult) -> Arguments:
    """Return what a result's model was built from."""
    (data, given), groups = factory.arguments(part), part.row_groups.to_frame()
    return data, given | {"groups": groups.iloc[:, 0]}
