"""What it takes to add draws to a run that has ended."""

import numpy as np
import xarray as xr

from bnp_models.data.arguments import Seed


def fresh_rng(seed: Seed, turn: int) -> np.random.Generator | None:
    """Mix a number into a seed, so that the first run's seed can serve again."""
    if seed is None:
        return None
    return np.random.default_rng([int(np.random.default_rng(seed).integers(2**63)), turn])


def join(idata: xr.DataTree, more: xr.DataTree) -> xr.DataTree:
    """Put the new draws after the old. An interrupted run may have lost some chains."""
    unchanged = ("observed_data", "constant_data")
    groups = {key: idata[key].to_dataset() for key in unchanged if key in idata}
    if more["posterior"].sizes["chain"] != idata["posterior"].sizes["chain"]:
        raise KeyboardInterrupt("Not every chain had begun. The result that you passed is intact.")
    for key in {"posterior", "sample_stats"} & set(idata.children):
        old, new = idata[key].to_dataset(), more[key].to_dataset()
        shared = [name for name in old if name in new and old[name].dims == new[name].dims]
        whole = xr.concat([old[shared], new[shared]], "draw", join="override")
        groups[key] = whole.assign_coords(draw=np.arange(whole.sizes["draw"]))
    joined = xr.DataTree.from_dict(groups)
    joined.attrs = dict(idata.attrs)
    return joined
