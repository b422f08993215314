"""Let a default run go on by itself while its checks fail, within a budget of sweeps.

Each round doubles the run. It keeps every other draw, and adds half as many new ones with twice
the sweeps in each. So the draws stay evenly spaced, and their number stays the same.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pymc as pm
import xarray as xr

from bnp_models import interrupts
from bnp_models._pymc.block import BlockStep, have_whole_model
from bnp_models._pymc.graph import observed_values
from bnp_models.diagnostics.convergence import closing_summary, shortfall
from bnp_models.errors import ConvergenceWarning, warn
from bnp_models.sampling.joining import fresh_rng, join
from bnp_models.sampling.matching import last_point

MOST_WORK, MOST_DOUBLED = 135_000, 100_000  # Cells times sweeps, in one draw.
FEWEST_COLUMNS = 8  # A sweep of fewer costs about as much.
USUAL_CLUSTERS = 6  # With more, a sweep costs more in proportion.
# With any of these, the user has said how long the run is, or follows it as it goes.
FIXING = "draws", "tune", "thin", "sweeps", "step", "trace", "callback", "idata_kwargs"
KEEPING = "discard_tuned_samples", "return_inferencedata"

type Run = Callable[[dict[str, Any]], tuple[xr.DataTree, str]]  # It says what cut it short.


def may_extend(options: Mapping[str, Any]) -> bool:
    """Tell whether the options of `sample` leave the length of the run to us."""
    is_fixed = any(options.get(key) not in (None, {}, []) for key in FIXING)
    return not is_fixed and all(options.get(key, True) for key in KEEPING)


def most_thin(model: pm.Model, steps: Sequence[BlockStep], n_clusters: float = 1) -> int:
    """Return the factor by which the sweeps may grow. More of them would not help other steps."""
    if not have_whole_model(steps, model):
        return 1
    tables = [observed_values(model, rv) for rv in model.observed_RVs]
    cells = sum(max(each.size, FEWEST_COLUMNS * len(each)) for each in tables if each.ndim)
    work = max(cells, 1) * max(step.sampler.sweeps for step in steps)
    most = min(step.sampler.schedule.most_thin for step in steps)
    affordable = int(MOST_WORK / work / max(n_clusters / USUAL_CLUSTERS, 1))
    return min(max(affordable, 2 if work <= MOST_DOUBLED else 1), most)


def _reason(idata: xr.DataTree) -> str:
    try:
        with interrupts.at_a_safe_point(KeyboardInterrupt):
            return shortfall(idata, closing_summary(idata))
    except ValueError:  # The closing check says why.
        return ""


def extend(
    idata: xr.DataTree, run: Run, steps: Sequence[BlockStep], options: Mapping[str, Any]
) -> xr.DataTree:
    """Return the result, or a longer run's. The `steps` are left with their last `thin`."""
    model, thin = options["model"], 1
    posterior = idata["posterior"]
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    counts = [
        each.values.mean()
        for key, each in posterior.data_vars.items()
        if str(key).endswith("n_clusters")
    ]
    most = most_thin(model, steps, max(counts, default=1))
    try:
        while 2 * thin <= most and (reason := _reason(idata)):
            if not options.get("quiet"):
                logging.getLogger("pymc").info(
                    f"{reason}, so the run goes on with thin={2 * thin}."
                )
            more: dict[str, Any] = {"draws": draws // 2, "tune": 0}
            more["random_seed"] = fresh_rng(options.get("random_seed"), thin)
            more["initvals"] = [last_point(idata, model, chain) for chain in range(chains)]
            for step in steps:
                step.resume_with(2 * thin)
            added, cause = run({**options, **more})
            if cause:
                raise KeyboardInterrupt
            seconds = sum(each["posterior"].attrs["sampling_time"] for each in (idata, added))
            idata = join(idata.isel(draw=slice((draws - 1) % 2, None, 2)), added)
            idata["posterior"].attrs["sampling_time"] = seconds
            thin *= 2
    except (KeyboardInterrupt, ChildProcessError, MemoryError) as error:
        cause = "Memory ran out" if isinstance(error, MemoryError) else "Stopped"
        warn(f"{cause} while running longer. Kept the draws from before that.", ConvergenceWarning)
        for step in steps:
            step.resume_with(thin)
    return idata
