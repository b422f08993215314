"""Line a result up with the model that is to continue it, or refuse the pair."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import descriptions
from bnp_models._pymc.graph import above_data, as_values, observed_values
from bnp_models._pymc.new_rows import refuse_to_sample_new_rows
from bnp_models._pymc.remaking import default_caps, remake
from bnp_models.data.row_labels import storable, with_dates
from bnp_models.data.table import quoted
from bnp_models.data.text import shortened
from bnp_models.results.component import Component, components, in_current_format
from bnp_models.results.coordinates import Axis, arranged, own_dims, samples_first
from bnp_models.results.format import FOLLOWS_STATISTIC, FORMAT_VARIABLE
from bnp_models.results.statistics import statistics


def in_model_order(idata: xr.DataTree, model: pm.Model, whole: bool = True) -> xr.DataTree:
    """Return the groups that a run makes, with each array laid out as the model has it.

    Unless it must be `whole`, the result may lack variables that the data do not depend on.
    """
    if not isinstance(model, pm.Model):
        raise TypeError(f"model must be a pm.Model, not {type(model).__name__}.")
    _take_grown_caps(model, idata := in_current_format(idata))
    names = [name for name in ("posterior", "observed_data", "constant_data") if name in idata]
    groups = {name: idata[name].to_dataset() for name in names}
    groups["posterior"], stats = samples_first(groups["posterior"]), statistics(idata)
    for name, group in groups.items():
        arrays = {key: _as_in_model(model, each) for key, each in group.data_vars.items()}
        groups[name] = xr.Dataset(arrays, attrs=group.attrs)
    kept = groups["posterior"].indexes
    if stats and all(kept[dim].isin(stats[dim].values).all() for dim in ("chain", "draw")):
        differing = [dim for dim in ("chain", "draw") if not kept[dim].equals(stats.indexes[dim])]
        groups["sample_stats"] = samples_first(stats.sel({dim: kept[dim] for dim in differing}))
    ordered = xr.DataTree.from_dict(groups)
    ordered.attrs = dict(idata.attrs)
    if whole:
        refuse_to_sample_new_rows(model)
    _check_same(model, ordered, whole)
    return ordered


def _take_grown_caps(model: pm.Model, idata: xr.DataTree) -> None:
    """Give a model's default caps the sizes that they had in the result's run."""
    saved = {(part.description.model, part.name): part.description for part in components(idata)}
    for now in descriptions(model):
        then = saved.get((now.model, now.name), now)
        if then.slots != now.slots and then.n_rows == now.n_rows:
            remake(model, now, default_caps(model, replace(now, slots=then.slots)))


def _as_in_model(model: pm.Model, array: xr.DataArray) -> xr.DataArray:
    name = str(array.name)
    if name not in model.named_vars or model[name].ndim == 0 or name.endswith(FORMAT_VARIABLE):
        return array
    variable, axes = model[name], []
    if len(own_dims(array)) != variable.ndim:
        raise ValueError(f"{name!r} has shape {array.shape} in the result, but not in the model.")
    for at, dim in enumerate(model.named_vars_to_dims.get(name, [None] * variable.ndim)):
        dim = dim or f"{name}_dim_{at}"
        labels = model.coords.get(dim) or range(array.sizes.get(dim, 0))
        index = with_dates(pd.Index(list(labels)))
        if dim in array.dims and array[dim].dtype.kind in "OUT" and index.dtype != object:
            index = storable(index)  # The result had to spell these labels.
        axes.append(Axis(dim, index if len(labels) else None))
    return arranged(array, axes)


def points_of(
    idata: xr.DataTree, model: pm.Model, only: Sequence[TensorVariable] | None = None
) -> Iterator[dict[str, np.ndarray]]:
    """Yield each draw of a result that is `in_model_order`, on the scale that samplers use."""
    posterior = idata["posterior"].data_vars
    values = dict(zip(model.free_RVs, as_values(model), strict=True))
    drawn = [rv for rv in only or model.free_RVs if rv.name in posterior]
    transform = pytensor.function(drawn, [values[rv] for rv in drawn], mode="FAST_COMPILE")
    saved = [posterior[rv.name].values.astype(rv.dtype) for rv in drawn]
    names = [model.rvs_to_values[rv].name for rv in drawn]
    for at in np.ndindex(saved[0].shape[:2]):
        yield dict(zip(names, transform(*(each[at] for each in saved)), strict=True))


def last_point(idata: xr.DataTree, model: pm.Model, chain: int) -> dict[str, np.ndarray]:
    """Return where a chain stopped."""
    draw = idata["posterior"].to_dataset().isel(chain=chain, draw=-1)
    values = {str(name): each.values for name, each in draw.data_vars.items()}
    for restore in filter(None, (part.own("restore") for part in components(idata))):
        values |= restore(values)
    point = {rv.name: values[rv.name].astype(rv.dtype) for rv in model.free_RVs}
    for part in components(idata):
        if part.value_axes:
            _renumber_tables(part, point)
    return point


def _renumber_tables(part: Component, point: dict[str, np.ndarray]) -> None:
    """Number tables by first appearance, which sorting the rows undoes. Their values follow."""
    names, order = part.variables, list[int]()
    for labels in (each for each in point[names["z"]].T if each.any()):
        appearing = pd.unique(labels).astype(int)
        order += (len(order) + appearing).tolist()
        labels[:] = np.argsort(appearing)[labels]
    order += range(len(order), part.description.slots[-1])
    for key, axes in part.value_axes.items():
        for axis in axes:
            point[names[key]] = point[names[key]].take(order, axis)


def _equal(saved: xr.DataArray, value: np.ndarray) -> bool:
    """Compare data. Some writers pad a scalar to one dimension, and some do not."""
    return np.array_equal(np.atleast_1d(saved), np.atleast_1d(value), equal_nan=True)


def _check_same(model: pm.Model, idata: xr.DataTree, whole: bool) -> None:
    """Refuse a model that cannot be the one that made the result."""
    posterior, stats = idata["posterior"], statistics(idata)
    observed = idata["observed_data"].data_vars if "observed_data" in idata.children else {}
    sampled = (name for name in posterior.data_vars if FOLLOWS_STATISTIC.format(name) in stats)
    if not whole and (extra := [name for name in sampled if name not in model.named_vars]):
        raise ValueError(f"The result has {quoted(extra)}, so it is not this model's.")
    unstored = {name for each in descriptions(model) for name in each.unstored}
    for rv in model.free_RVs if whole else above_data(model):
        if rv.name in unstored:
            continue
        if rv.name not in posterior.data_vars:
            so = "it cannot be continued" if whole else "it is not this model's"
            raise ValueError(f"The result has no draws of {rv.name!r}, so {so}.")
        shape = posterior[rv.name].shape[2:]
        pairs = zip(rv.type.shape, shape, strict=False)
        if len(shape) != rv.ndim or any(n not in (m, None) for n, m in pairs):
            raise ValueError(f"{rv.name!r} has shape {shape} in the result, but not in the model.")
    for rv in model.observed_RVs:
        if rv.name not in observed or not _equal(observed[rv.name], observed_values(model, rv)):
            raise ValueError(f"The model's data for {rv.name!r} are not those of the result.")
    constants = idata["constant_data"].data_vars if "constant_data" in idata.children else {}
    for data in model.data_vars:
        if data.name not in constants or data.name.endswith(FORMAT_VARIABLE):
            continue
        if not _equal(constants[data.name], data.eval()):
            raise ValueError(f"The model's data for {data.name!r} are not those of the result.")
    saved = {part.name: part.description for part in components(idata)}
    for now in descriptions(model):
        both = now, saved.get(now.name, now)
        ours, theirs = ({**each.fixed, "size": each.size} for each in both)
        if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
            key = differing[0]
            here, there = (shortened(str(each.get(key, "learned")), 60) for each in (ours, theirs))
            raise ValueError(
                f"The model's settings are not the result's: {key} is {here}, not {there}."
            )
