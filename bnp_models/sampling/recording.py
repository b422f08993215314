"""Record a run's draws, and keep what there is of them if it ends early."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from arviz_base import dict_to_dataset
from pymc.backends.arviz import coords_and_dims_for_inferencedata
from pymc.backends.base import BaseTrace, MultiTrace
from pymc.sampling.parallel import Draw
from pymc.util import drop_warning_stat
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

from bnp_models._pymc.graph import shapes_of
from bnp_models._pymc.pymc_internals import SharedTrace

if TYPE_CHECKING:
    from bnp_models._pymc.zarr_trace import SafeTrace

LARGE = 10_000  # Bytes of one draw of a variable, which is then gathered chain by chain.


class Recorder(SharedTrace):
    """The trace of `bnp_models.sample`."""

    @classmethod
    def of(
        cls, model: pm.Model, stored: list[TensorVariable], mode: Mode | str | None, warmup: bool
    ) -> Self:
        """Return an empty trace of the `stored` variables."""
        values = model.replace_rvs_by_values(stored)
        function = model.compile_fn(
            [pytensor.Out(value, borrow=True) for value in values],
            inputs=[pytensor.In(value, borrow=True) for value in model.value_vars],
            mode=mode,
            point_fn=False,
            on_unused_input="ignore",
            trust_input=True,
        )
        dtypes = {each.name: np.dtype(each.dtype) for each in stored}
        shapes = shapes_of(model, stored)
        trace = cls(None, model, stored, fn=function, var_shapes=shapes, var_dtypes=dtypes)
        trace.function, trace.keeps_warmup, trace.chains = function, warmup, []
        trace.held_back, trace.kept = (), {}
        return trace

    def hold_back_large(self) -> None:
        """Leave large variables to `complete`. PyMC would take twice their memory."""
        shapes, dtypes = self.var_shapes, self.var_dtypes
        sizes = {name: math.prod(shapes[name]) * dtypes[name].itemsize for name in self.varnames}
        large = [name for name, size in sizes.items() if size >= LARGE]
        self.held_back = large[: len(sizes) - 1]  # With no variable, PyMC would make no posterior.

    def complete(self, idata: xr.DataTree) -> None:
        """Add the variables that were held back, and let go of the chains' own draws."""
        posterior, gathered = idata["posterior"].to_dataset(), {}
        for chain in self.chains:
            chain.samples.clear()
        for name in self.held_back:
            shape = posterior.sizes["chain"], posterior.sizes["draw"], *self.var_shapes[name]
            gathered[name] = np.empty(shape, self.var_dtypes[name])
            for own, number in zip(gathered[name], sorted(self.kept), strict=True):
                own[...] = self.kept[number].pop(name)
        coords, dims = coords_and_dims_for_inferencedata(self.model)
        added = dict_to_dataset(gathered, coords=coords, dims=dims)
        idata["posterior"] = posterior.assign(added.data_vars)[self.varnames]
        self.kept.clear()

    def salvage(self, tune: int) -> xr.DataTree | None:
        """Return the draws of a run that ``pm.sample`` did not finish, if it made any."""
        chains, draws = most_draws([len(chain) - tune for chain in self.chains])
        if not draws:
            return None
        self.kept.clear()
        trace = MultiTrace([self.chains[chain] for chain in chains])[tune : tune + draws]
        idata = drop_warning_stat(pm.to_inference_data(trace, model=self.model))
        idata["posterior"].attrs["tuning_steps"] = tune
        return idata


def most_draws(lengths: Sequence[int]) -> tuple[list[int], int]:
    """Choose the chains and the common length that keep most draws."""
    best = max(lengths, key=lambda n: n * sum(each >= n for each in lengths) * (n > 0), default=0)
    return [chain for chain, n in enumerate(lengths) if n >= best], max(best, 0)


def written_part(trace: "SafeTrace", warmup: bool) -> xr.DataTree | None:
    """Return the draws that have reached a Zarr store, which was filled in advance."""
    chains, draws = most_draws(trace.draws_written())
    if not draws:
        return None
    idata = drop_warning_stat(trace.to_inferencedata(save_warmup=warmup))
    for name, group in list(idata.children.items()):
        kept = {"chain": chains} | ({} if name.startswith("warmup") else {"draw": slice(draws)})
        idata[name] = group.to_dataset().isel(kept, missing_dims="ignore")
    return idata


class Watcher:
    """A callback for ``pm.sample`` that ends the run on request."""

    def __init__(self, callback: Callable[..., None] | None, check: Callable[[Draw], None]) -> None:
        self.callback, self.check, self.interrupted = callback, check, False
        self.tune = 0  # The tuning draws that some chain has made.

    def __call__(self, trace: BaseTrace, draw: Draw) -> None:
        if draw.tuning:
            self.tune = max(self.tune, draw.draw_idx + 1)
        if self.interrupted:
            raise KeyboardInterrupt
        self.check(draw)
        if self.callback is not None:
            self.callback(trace=trace, draw=draw)

    def interrupt(self) -> None:
        """End every chain at its next draw."""
        self.interrupted = True
