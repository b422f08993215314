"""Draws of a mixture's weights, which with its atoms are draws of the random measure.

Given a partition, the weights of its K clusters and of all the rest are Dirichlet(n_1 - d, ...,
n_K - d, r), and the rest is a Pitman-Yor(r, d) process. For a CRP, r = c + K d.
"""

from collections.abc import Hashable

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import softmax

from bnp_models.errors import CapWarning, warn
from bnp_models.inputs.arguments import TableLike
from bnp_models.inputs.format import COUNT_STATISTIC, DISCOUNT_STATISTIC, REST_STATISTIC
from bnp_models.moves.partitions.franchise import table_counts
from bnp_models.posterior.atoms import atoms_of
from bnp_models.posterior.groups import group_counts, is_grouped, row_groups
from bnp_models.posterior.result import Component, component, components
from bnp_models.posterior.statistics import statistics
from bnp_models.prediction.averaging import predictive_of
from bnp_models.prediction.rows import read_conditions
from bnp_models.sampling.matching import in_model_order
from bnp_models.sampling.rebuild import rebuild

MOST_WEIGHTS = 200_000_000
MOST_LUMPED = 0.01  # Of the weight, on average, before a warning.


def weights(
    idata: xr.DataTree,
    *,
    given: TableLike = None,
    covariates: TableLike = None,
    return_atoms: bool = False,
    model: pm.Model | None = None,
    name: str | None = None,
    random_seed: int | np.random.Generator | None = None,
) -> xr.DataArray | tuple[xr.DataArray, xr.Dataset]:
    """Draw the weight of each slot, once for each posterior draw.

    With the atoms, these are draws of the mixing distribution G. So ``(w * mu).sum(slot)`` gives
    draws of its mean, and ``w.where(mu > 0).sum(slot)`` those of a tail probability.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, or a hand-written model with a `CRP` or an `MFM`.
    given : table, optional
        New rows of a factory's mixture, as `predict` takes them. The weights are then each row's
        probabilities of the slots given its cells, with a new cluster's shared among the empty
        ones. So ``(w * mu).sum("cluster")`` predicts an outcome whose atoms are ``mu``.
    covariates : table, optional
        Those rows' groups, if they are not among their columns.
    return_atoms : bool, default False
        Also return every variable that is stored by slot, along the weights' dimension. A
        factory's empty slots, which the posterior leaves at zero, are then drawn from the prior.
    model : pymc.Model, optional
        Needed only for the atoms of a factory to which you gave a prior or an outcome.
    name : str, optional
        Which component, if the model has several.
    random_seed : int or Generator, optional
        Seeds the draws.

    Returns
    -------
    weights : xarray.DataArray
        By chain, draw and slot. Its coordinate ``rest`` is the total weight of the clusters that
        no row has. That is shared among the empty slots if they have atoms, and the weights then
        sum to 1. Otherwise, for a factory without `return_atoms`, they sum to ``1 - rest``.
        For `hdp_mixture` they are by chain, draw, ``group`` and slot, and the coordinate ``top``
        has the top level's weights. With `given` they are by chain, draw, ``row`` and slot, and
        ``draw_weight``, whose mean is 1, says how much a row's cells favour each draw.
    atoms : xarray.Dataset
        If asked for.

    Warns
    -----
    CapWarning
        If the empty slots are too few to hold the rest.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> w, atoms = bnp.weights(idata, return_atoms=True, random_seed=1)
    >>> long_waits = w.where(atoms["cluster_mean"].sel(real_column="waiting") > 70).sum("cluster")
    >>> round(float(long_waits.median()), 1)
    0.6
    """
    part, rng = component(idata, name), np.random.default_rng(random_seed)
    if part.z.ndim != 3:
        raise ValueError("weights needs one partition of the rows, as a mixture, CRP or MFM has.")
    if part.kind == "custom":
        atoms = atoms_of(part)
        dim = next(d for d in next(iter(atoms.values())).dims[2:]) if atoms else "slot"
        n_slots = atoms.sizes[dim] if atoms else int(part.z.max()) + 2
    else:
        part.require_all_rows("The weights")
        dim, n_slots = part.slot_dim, part.spec["slots"][-1]
    if given is not None or covariates is not None:
        if return_atoms:
            raise ValueError("Ask for the atoms in a call without given=.")
        return _of_new_rows(part, given, covariates, str(dim))
    if is_grouped(part):  # The top level is a CRP whose customers are the tables.
        draws = zip(part.flat("tables"), part.flat("z"), strict=True)
        sizes = np.array([table_counts(tables, z, n_slots) for tables, z in draws])
    else:
        sizes = np.array([np.bincount(z, minlength=n_slots) for z in part.flat("z")])
    d, rest = _recorded(part) if part.kind == "custom" else _from_prior(rng, part, sizes)
    drawn = rng.gamma(np.column_stack([np.where(sizes, sizes - d[:, None], 0), rest]))
    drawn /= drawn.sum(1, keepdims=True)
    found, unseen = drawn[:, :-1], drawn[:, -1]
    if part.kind == "custom" or return_atoms:
        found = _with_rest(rng, found, unseen, sizes == 0, d, rest)
    samples = part.z.isel({part.z.dims[2]: 0}, drop=True)
    array = xr.DataArray(
        found.reshape(*samples.shape, -1), dims=(*samples.dims, dim), name="weights"
    )
    array = array.assign_coords(samples.coords).assign_coords(
        {dim: range(n_slots), "rest": (samples.dims, unseen.reshape(samples.shape))}
    )
    if part.kind == "custom" and atoms:
        array = array.assign_coords({dim: atoms.get_index(dim)})
    if return_atoms and part.kind != "custom":
        atoms = _filled_atoms(rng, part, model, dim, array.copy(data=sizes.reshape(array.shape)))
        atoms = atoms.assign(atoms_of(part).data_vars)
    if is_grouped(part):
        array = _of_each_group(rng, part, array, sizes > 0, return_atoms)
    return (array, atoms) if return_atoms else array


def _of_new_rows(part: Component, data: TableLike, covariates: TableLike, dim: str) -> xr.DataArray:
    model = predictive_of(part.idata, part.spec["name"])
    rows = read_conditions(model, data, covariates)
    table, n_slots = rows.answerable(), part.spec["slots"][-1]
    _require_room(model.n_draws, len(table.rows), "rows", n_slots)
    found = np.zeros((model.n_draws, len(table.rows), n_slots))
    log_p = np.empty(found.shape[:2])
    for draw, z in enumerate(model.z):
        seating = model.seat(draw, table.values, None)
        log_p[draw], shares = seating.log_density, seating.shares[0]
        empty = np.bincount(z, minlength=n_slots) == 0
        found[draw, :, : shares.shape[1] - 1] = shares[:, :-1]
        found[draw][:, empty] = shares[:, -1:] / max(empty.sum(), 1)
    found /= found.sum(2, keepdims=True)  # With every slot taken, no cluster can be new.
    samples, dims = part.z.shape[:2], ("chain", "draw", "row", dim)
    favour = model.n_draws * softmax(log_p, axis=0).reshape(*samples, -1)
    coords: dict[str, object] = {"chain": part.z["chain"], "draw": part.z["draw"]}
    coords |= {dim: np.arange(n_slots), "draw_weight": (dims[:3], favour)}
    array = xr.DataArray(found.reshape(*samples, -1, n_slots), coords, dims, name="weights")
    return rows.labelled(array)


def _require_room(n_draws: int, n: int, noun: str, n_slots: int) -> None:
    if n_draws * n * n_slots > MOST_WEIGHTS:
        raise ValueError(
            f"{n_draws:,} draws of {n:,} {noun}' weights in {n_slots} slots are over "
            f"{MOST_WEIGHTS:,} numbers. Thin the draws, as in idata.isel(draw=slice(0, None, 10))."
        )


def _of_each_group(
    rng: np.random.Generator, part: Component, top: xr.DataArray, used: np.ndarray, whole: bool
) -> xr.DataArray:
    """Draw each group's weights around the `top` level's, which sum to 1 if they are `whole`."""
    groups, (*samples, n_slots) = row_groups(part), top.shape
    levels = groups.columns[0].levels
    _require_room(len(used), len(levels), "groups", n_slots)
    shares = np.column_stack(
        [top.values.reshape(used.shape), top["rest"].values.ravel() * (not whole)]
    )
    found = np.empty((len(used), len(levels), n_slots + 1))
    for draw, (z, c) in enumerate(
        zip(part.flat("z"), part.flat("group_concentration"), strict=True)
    ):
        found[draw] = rng.standard_gamma(group_counts(groups, z, n_slots + 1) + c * shares[draw])
    found /= found.sum(2, keepdims=True)
    rest = found[..., -1] + np.einsum("djk,dk->dj", found[..., :-1], ~used)
    dims = (*top.dims[:2], "group", top.dims[2])
    array = xr.DataArray(found[..., :-1].reshape(*samples, -1, n_slots), dims=dims, name="weights")
    return array.assign_coords(top.drop_vars("rest").coords).assign_coords(
        group=list(levels), rest=(dims[:3], rest.reshape(*samples, -1)), top=(top.dims, top.values)
    )


def _recorded(part: Component) -> tuple[np.ndarray, np.ndarray]:
    """Return the discount and r of each draw, as the step recorded them."""
    stats, z = statistics(part.idata), part.z
    keys = [each.format(z.name) for each in (DISCOUNT_STATISTIC, REST_STATISTIC)]
    if not all(key in stats for key in keys):
        raise ValueError(
            f"The result's sample_stats lack the prior's weights for {z.name!r}. They are recorded "
            "when a likelihood uses the labels. Use the whole result, or sample again."
        )
    if COUNT_STATISTIC.format(z.name, z.shape[2]) not in stats:
        raise ValueError("The weights cannot come from a subset of the rows. Use the whole result.")
    kept = stats[keys].reindex_like(z.isel({z.dims[2]: 0}, drop=True)).broadcast_like(z[:, :, 0])
    d, rest = (kept[key].transpose(*z.dims[:2]).values.ravel() for key in keys)
    return d, rest


def _from_prior(
    rng: np.random.Generator, part: Component, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    prior, n_rows, counts = (
        part.record.load("prior"),
        len(part.rows),
        np.count_nonzero(sizes, axis=1),
    )
    draws = zip(*(part.flat(key) for key in prior.domains), strict=True)
    each = [dict(zip(prior.domains, values, strict=True)) for values in draws]
    d = np.array([prior.urn(n_rows, 0, **given).discount for given in each])
    if part.has("n_components"):  # It is drawn already, and the weights must agree with it.
        return d, d * (counts - part.flat("n_components")) + 0.0
    rest = [
        prior.rest_weight(rng, n_rows, k, **given) for k, given in zip(counts, each, strict=True)
    ]
    return d, np.array(rest)


def _with_rest(
    rng: np.random.Generator,
    found: np.ndarray,
    unseen: np.ndarray,
    empty: np.ndarray,
    d: np.ndarray,
    rest: np.ndarray,
) -> np.ndarray:
    """Break the `unseen` weight over the empty slots, in random order. The last gets the rest."""
    order, n_empty = np.argsort(rng.random(empty.shape) - empty, axis=1), empty.sum(1)
    left, lumped, draws = unseen.copy(), unseen * (n_empty == 0), np.arange(len(found))
    for j in range(n_empty.max()):
        later = rest + (j + 1) * d
        piece = np.where(later > 1e-9 * np.abs(d), rng.beta(1 - d, np.maximum(later, 1e-300)), 1)
        lumped += left * (1 - piece) * (j == n_empty - 1)
        taken = left * np.where(j < n_empty - 1, piece, j == n_empty - 1)
        found[draws, order[:, j]] += taken
        left -= taken
    if lumped.mean() > MOST_LUMPED:
        warn(
            f"On average {lumped.mean():.1%} of the weight belongs to clusters for which no slot "
            "is left, and went to other slots. Fit again with a higher max_clusters, which "
            "by default is at most the number of rows.",
            CapWarning,
        )
    return found / found.sum(1, keepdims=True)


def _filled_atoms(
    rng: np.random.Generator,
    part: Component,
    model: pm.Model | None,
    dim: Hashable,
    sizes: xr.DataArray,
) -> xr.Dataset:
    """Return a factory's atoms, with draws from the base measure in the empty slots."""
    if model is None and part.has_outcome:
        raise ValueError("A result does not store your outcome. Pass the model as model=.")
    model = rebuild(components(part.idata)) if model is None else model
    ordered = in_model_order(part.idata, model, whole=False)
    posterior = ordered["posterior"].to_dataset()
    ours, z = part.spec["variables"].values(), posterior[part.z.name]
    names = [str(key) for key, each in posterior.items() if key in ours and dim in each.dims]
    full = z.copy(data=np.broadcast_to(np.arange(z.shape[2]) % sizes.shape[2], z.shape))
    given = ordered.copy()
    given["posterior"] = posterior.drop_vars(names).assign({z.name: full.astype(z.dtype)})
    fresh = pm.sample_posterior_predictive(
        given, model, var_names=names, random_seed=rng, progressbar=False
    )["posterior_predictive"].to_dataset()
    return posterior[names].where(sizes.drop_vars("rest") > 0, fresh.assign_coords(draw=z["draw"]))
