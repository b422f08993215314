"""Read what the steps recorded in ``sample_stats``, whichever trace held it."""

import re
from collections import defaultdict
from collections.abc import Hashable

import xarray as xr

from bnp_models.results.format import ROWS_STATISTIC


def statistics(idata: xr.DataTree) -> xr.Dataset:
    """Return the statistics as an ordinary trace names them. A Zarr trace numbers the steps."""
    stats = idata["sample_stats"].to_dataset() if "sample_stats" in idata.children else xr.Dataset()
    numbered: dict[str, dict[int, Hashable]] = defaultdict(dict)
    for name in stats.data_vars:
        if found := re.fullmatch(r"sampler_(\d+)__(.+)", str(name)):
            numbered[found[2]][int(found[1])] = name
    for name, by_step in numbered.items():
        each = [stats[by_step[step]] for step in sorted(by_step)]
        stats = stats.drop_vars(by_step.values())
        joined = xr.concat(each, f"{name}_dim_0").transpose(..., f"{name}_dim_0")
        stats[name] = joined if len(each) > 1 else each[0]
    return stats


def row_dimensions(idata: xr.DataTree) -> dict[str, str]:
    """Return the hand-written labels that our step drew, each with the dimension of its rows."""
    pattern = re.compile(ROWS_STATISTIC.format("(.+)", "(.+)"))
    found = (pattern.fullmatch(str(name)) for name in statistics(idata).data_vars)
    return {each[1]: each[2] for each in found if each}
