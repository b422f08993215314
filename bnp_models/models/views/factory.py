"""Multi-view clustering of a mixed table: CrossCat under the product of sparse CRPs."""

import math

import numpy as np
import pymc as pm

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models._pymc.counts import count_used
from bnp_models._pymc.labels import label_dtype
from bnp_models._pymc.remaking import remakeable
from bnp_models.data.arguments import (
    DISCOUNT,
    POSITIVE,
    ColumnTypes,
    Hyper,
    MissingCodes,
    TableLike,
    check_cap,
    check_size,
    is_symbolic,
)
from bnp_models.data.frequencies import repeated_rows
from bnp_models.models.mixture.bases import (
    Measures,
    add_bases,
    atom_names,
    describe_groups,
    read_with_bases,
)
from bnp_models.models.mixture.bases import arguments as arguments  # As for a mixture.
from bnp_models.models.views.variables import (
    UsedRestaurantsRV,
    ViewAtomRecipe,
    ViewRecipe,
    ViewRV,
    ViewsTableRecipe,
    ViewsTableRV,
)
from bnp_models.moves.hyperpriors import GammaPrior

DEFAULT_DISCOUNT = 0.2
LABELS_PER_DRAW = 120_000  # The default storage for views, between the next two numbers of them.
FEWEST_SLOTS, MOST_SLOTS = 12, 50


@remakeable
def sparse_crp_views(
    table: TableLike,
    *,
    M: float = math.inf,
    gamma: Hyper = None,
    discount: Hyper = DEFAULT_DISCOUNT,
    base: Measures = None,
    max_views: int | None = None,
    max_clusters: int | None = None,
    types: ColumnTypes = None,
    missing: MissingCodes = None,
    name: str = "",
) -> pm.Model:
    """Build a model that groups a table's columns into views, and clusters the rows in each.

    Each of M restaurants partitions the rows, with concentration ``-discount + gamma / M``. Each
    column follows one of those that have several tables, or stays in the *background*, where all
    rows are alike. Hyperparameters take a number, which fixes them, or a PyMC variable or
    ``.dist()``, which is then their prior.

    Parameters
    ----------
    table : array, pandas or polars frame, or xarray object
        At least two rows. Columns may be of any type that `dp_mixture` takes, and cells may be
        missing. `column_types` shows how they are read.
    M : int or math.inf, default math.inf
        The number of restaurants. It does not affect the cost.
    gamma : optional
        Larger values favour more views. Default: learned under a Gamma(1, 1) prior.
    discount : default 0.2
        In [0, 1). Larger values favour more clusters per view; at 0 nearly all have two.
    base : base measure or list of them, optional
        As in `dp_mixture`, but columns must be independent within a cluster. Hyperparameters that
        you leave out are learned for each column.
    max_views, max_clusters : int, optional
        Storage for this many views, and for this many clusters in each. They change the posterior
        only if they are reached, and then you are warned. The defaults start at 12 to 50 views,
        fewer for more rows, and ``12 * rows**discount`` clusters, between 30 and 128. `sample`
        raises them as needed.
    types, missing, name
        As in `dp_mixture`.

    Returns
    -------
    pymc.Model
        The model in context, or else a new one. It has ``z`` (row, feature) with a partition for
        each view, ``view`` with each column's place in ``z`` or -1 for the background,
        ``n_active``, each column's parameters by cluster, the hyperparameters and the data ``y``.
        Restaurants that no column follows are summed out.

    References
    ----------
    Mansinghka and others (2016). CrossCat: a fully Bayesian nonparametric method for analyzing
    heterogeneous, high dimensional data.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> model = bnp.sparse_crp_views(bnp.datasets.votes())
    >>> model["z"].type.shape, model["view"].type.shape
    ((435, 17), (17,))
    """
    discount = check_hyper("discount", DEFAULT_DISCOUNT if discount is None else discount, DISCOUNT)
    M, gamma = check_size("M", M), check_hyper("gamma", gamma, POSITIVE)
    table = repeated_rows(table, None, types)[0]  # It refuses a table of patterns.
    cells, bases = read_with_bases(table, types, base, views=True, missing=missing)
    n_rows, n_columns = cells.values.shape
    if n_rows < 2:
        raise ValueError("Views need at least 2 rows, and the table has 1.")
    usual = int(np.clip(LABELS_PER_DRAW // n_rows, FEWEST_SLOTS, MOST_SLOTS))
    slots = int(min(check_cap("max_views", usual if max_views is None else max_views), M))
    # The prior's number of tables grows as N^d, with an exponential tail.
    usual = int(np.clip(12 * n_rows ** (0.3 if is_symbolic(discount) else discount), 30, 128))
    tables = usual if max_clusters is None else max_clusters
    slots, tables = min(slots, n_columns), min(check_cap("max_clusters", tables, 2), n_rows)

    builder = Builder("sparse_crp_views", name, ["view", "n_active", *atom_names(bases)])
    row, column = builder.dim("row", cells.rows), builder.dim("column", cells.names)
    feature, cluster = builder.dim("feature", range(slots)), builder.dim("cluster", range(tables))
    sizes = {"n": n_rows, "slots": slots, "n_columns": n_columns, "most_tables": tables}
    op = UsedRestaurantsRV(**sizes, size=M, most_effects=slots * tables, dtype=label_dtype(tables))
    gamma = builder.hyper("gamma", GammaPrior(1, 1) if gamma is None else gamma)
    z = op.apply(gamma, builder.hyper("discount", discount), op=op)
    inputs = {"z": builder.add("z", z, [row, feature])}
    inputs["view"] = builder.add("view", ViewRV.create(ViewRecipe(n_columns), inputs), [column])
    builder.deterministic("n_active", count_used(inputs["z"]))
    groups = add_bases(builder, bases, inputs, ViewAtomRecipe, cluster, tables)
    y = ViewsTableRV.create(ViewsTableRecipe(groups), inputs)
    builder.observe(y, [row, column], cells.values)
    return builder.finish(cells, families=describe_groups(groups), slots=[slots, tables], size=M)
