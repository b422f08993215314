"""The variables that a hand-written model stores by slot, and their values in an estimate."""

import re
import zlib

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.processes.labels import cross_table
from bnp_models.results.component import Component
from bnp_models.results.coordinates import SAMPLE_DIMS, samples_first
from bnp_models.results.format import SLOTS_STATISTIC
from bnp_models.results.statistics import statistics
from bnp_models.results.summaries.matching import Matched

MOST_ELEMENTS = 1000  # Of one slot, in a table.


def digest(labels: pd.Index) -> str:
    """Return the number of some labels, and a checksum that changes with their order."""
    return f"{len(labels)}-{zlib.crc32(repr(labels.map(str).tolist()).encode())}"


def atoms_of(part: Component) -> xr.Dataset:
    """Return the variables by chain, draw and slot.

    If their slots' dimensions have different names, all of those are renamed "slot".
    """
    pattern = re.compile(
        SLOTS_STATISTIC.format(re.escape(str(part.z.name)), "(.+)", "(.+)", "(.+)")
    )
    posterior = samples_first(part.idata["posterior"].to_dataset())
    found = (pattern.fullmatch(str(key)) for key in statistics(part.idata))
    known = {each[1]: (each[2], each[3]) for each in found if each and each[1] in posterior}
    for own in part.own_atoms():
        slots = pd.RangeIndex(part.description.slots[-1])
        known[own] = part.description.dim("cluster"), digest(slots)
    dims, atoms = {dim for dim, _ in known.values()}, {}
    for name in (name for name in posterior if name in known):
        (dim, fitted), array = known[name], posterior[name]
        if dim in array.indexes and digest(array.get_index(dim)) != fitted:
            array = array.sortby(dim)
        if dim not in array.dims or digest(array.get_index(dim)) != fitted:
            raise ValueError(f"This needs every slot of {name!r} along {dim!r}, as it was fitted.")
        if len(dims) > 1:
            array, dim = array.drop_vars(dim, errors="ignore").rename({dim: "slot"}), "slot"
        atoms[name] = array.transpose(*SAMPLE_DIMS, dim, ...)
    return xr.Dataset(atoms)


def cluster_draws(part: Component, groups: np.ndarray) -> dict[str, np.ndarray]:
    """Return each parameter as draws by groups, from the slot that most of a group's rows pick."""
    if not (atoms := atoms_of(part)):
        return {}
    z = part.flat("z")
    shape = groups.max() + 1, int(z.max()) + 1
    slots = np.array([cross_table(groups, each, *shape).argmax(1) for each in z])
    return _numbers(atoms, np.c_[: len(z)], slots)


def feature_atom_draws(part: Component, feature: Matched) -> dict[str, np.ndarray]:
    """Return the draws of each number of an IBP feature's atom.

    Draws that hold the feature twice are left out, since each copy then has a part of its effect.
    """
    z = part.flat("z")
    places = zip(feature.draws, feature.slots, strict=True)
    once = np.array(
        [(z[draw] == z[draw, :, slot, None]).all(0).sum() == 1 for draw, slot in places]
    )
    return _numbers(atoms_of(part), feature.draws[once], feature.slots[once])


def _numbers(atoms: xr.Dataset, draws: np.ndarray, slots: np.ndarray) -> dict[str, np.ndarray]:
    """Return each scalar parameter at these draws and slots, under a title such as "mu[0]"."""
    found = dict[str, np.ndarray]()
    for name, array in atoms.items():
        if (size := array[0, 0, 0].size) <= MOST_ELEMENTS:
            picked = array.values.reshape(-1, array.shape[2], size)[draws, slots]
            indexes = [array.get_index(dim) for dim in array.dims[3:]]
            places = pd.MultiIndex.from_product(indexes) if indexes else []
            titles = [f"{name}[{', '.join(map(str, each))}]" for each in places] or [str(name)]
            found |= dict(zip(titles, np.moveaxis(picked, -1, 0).astype(float), strict=True))
    return found
