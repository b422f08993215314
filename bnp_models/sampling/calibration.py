"""Simulation-based calibration (Talts et al., 2018), on quantities that labels cannot affect.

Draw a truth from the prior and data given it, and fit. If the sampler is right, the truth is one
more draw from that posterior, and so its rank among the draws is uniform.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from arviz_base import dict_to_dataset
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep
from rich.progress import track

from bnp_models._pymc.builder import descriptions
from bnp_models._pymc.graph import as_values, observed_values
from bnp_models.data.arguments import Seed, check_count
from bnp_models.data.intervals import censored_alike
from bnp_models.diagnostics.quantities import label_free, spaced_elements
from bnp_models.diagnostics.ranks import Calibration, judge_ranks
from bnp_models.errors import CapWarning, warn
from bnp_models.sampling.running import block_steps, describe_bare_priors, our_steps

LEAST_REPLICATES = 20


def check_calibration(
    model: pm.Model | None = None,
    replicates: int = 200,
    *,
    draws: int = 300,
    tune: int = 500,
    thin: int = 1,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Calibration:
    """Check that sampling a model gives its posterior, on data drawn from its own prior.

    Nothing is compiled after the first replicate. Small tables make the sharpest test, since
    the posterior is then wide and each replicate is fast.

    Parameters
    ----------
    model : pymc.Model, optional
        From any factory, or hand-written. Its data give only the shape, the missing cells, the
        limits of censored ones, how each column is recorded, and the scale of any default priors,
        which then stay fixed. Default: the model in context.
    replicates : int, default 200
        The number of data sets.
    draws, tune, thin : int, default 300, 500 and 1
        As in `sample`, for each replicate's one chain, which starts cold.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool, default True

    Returns
    -------
    Calibration
        True if it passed. ``bnp.plots.calibration`` draws it.

    References
    ----------
    Talts and others (2018). Validating Bayesian inference algorithms with simulation-based
    calibration.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> model = bnp.dp_mixture(bnp.datasets.galaxies()[::10])
    >>> bnp.check_calibration(model, 50, tune=50, random_seed=1, progressbar=False).verdict
    'passed'
    """
    if not isinstance(model, pm.Model | None):
        raise TypeError(
            "check_calibration takes a model, such as bnp.dp_mixture(data), not "
            f"{type(model).__name__}."
        )
    replicates = check_count("replicates", replicates, LEAST_REPLICATES)
    draws, tune = check_count("draws", draws, 20), check_count("tune", tune, 0)
    rng = np.random.default_rng(random_seed)
    experiment = _Experiment(pm.modelcontext(model), thin, rng)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CapWarning)
        turns = track(range(replicates), "Calibrating") if progressbar else range(replicates)
        found = [experiment.replicate(rng, tune, draws) for _ in turns]
    for message, category in dict.fromkeys((str(w.message), w.category) for w in caught):
        warn(message, category)
    return judge_ranks(rng, {key: np.array([each[key] for each in found]) for key in found[0]})


class _Experiment:
    """A copy of a model whose data can be replaced, with everything compiled."""

    def __init__(self, model: pm.Model, thin: int, rng: np.random.Generator) -> None:
        if not model.observed_RVs or model.potentials:
            raise ValueError(
                "Calibration draws data from the model, so it needs an observed variable and no "
                "Potential."
            )
        self.model = model = model.copy()
        self.real = [observed_values(model, rv) for rv in model.observed_RVs]
        self.columns = {each.variables["y"]: each.columns for each in descriptions(model)}
        for rv in model.observed_RVs:
            data = observed_values(model, rv).astype(model.rvs_to_values[rv].dtype)
            shared = pytensor.shared(data, rv.name, shape=data.shape)
            model.rvs_to_values[rv], model.values_to_rvs[shared] = shared, rv
        seed = int(rng.integers(2**30))
        self.simulate = pm.compile([], [*as_values(model), *model.observed_RVs], random_seed=seed)
        self.names = [variable.name for variable in model.unobserved_value_vars]
        self.record = model.compile_fn(
            [*model.unobserved_value_vars, model.observedlogp],
            inputs=model.value_vars,
            on_unused_input="ignore",
        )
        ours = our_steps(model, thin=thin)
        steps = instantiate_steppers(model, *assign_step_methods(model, ours))
        self.step = CompoundStep(steps if isinstance(steps, list) else [steps])
        self.start = model.initial_point(random_seed=seed + 1)
        constants = {each.name: np.atleast_1d(each.eval()) for each in model.data_vars}
        self.constants = self._dataset(constants, sample_dims=[])

    def _dataset(self, values: dict[str, np.ndarray], **options: Any) -> xr.Dataset:
        coords: Any = {dim: np.array(labels) for dim, labels in self.model.coords.items() if labels}
        dims: Any = {name: list(each) for name, each in self.model.named_vars_to_dims.items()}
        return dict_to_dataset(values, coords=coords, dims=dims, **options)

    def _chain(
        self, rng: np.random.Generator, tune: int, draws: int
    ) -> Iterator[dict[str, np.ndarray]]:
        for block in block_steps([self.step]):
            block.read_data(self.model)
            block.log_warnings = block.stops_at_caps = False
        self.step.setup_chain(rng.spawn(1)[0], tune, draws)
        point = self.start
        self.step.reset_tuning()
        for iteration in range(tune + draws):
            if iteration == tune:
                self.step.stop_tuning()
            point = self.step.step(point)[0]
            if iteration >= tune:
                yield point

    def replicate(self, rng: np.random.Generator, tune: int, draws: int) -> dict[str, np.ndarray]:
        """Return each quantity's true value, followed by its draws."""
        model, drawn = self.model, self.simulate()
        truth = {value.name: each for value, each in zip(model.value_vars, drawn, strict=False)}
        simulated = drawn[len(truth) :]
        for rv, real, data in zip(model.observed_RVs, self.real, simulated, strict=True):
            shared, data = model.rvs_to_values[rv], np.where(np.isnan(real), np.nan, data)
            for j, column in enumerate(self.columns.get(rv.name, ())):
                if column.windows:
                    data[:, j] = censored_alike(column, real[:, j], data[:, j])
            shared.set_value(data.astype(shared.dtype))
        points = [truth, *self._chain(rng, tune, draws)]
        *values, fit = map(np.array, zip(*map(self.record, points), strict=True))
        posterior = {k: v[None] for k, v in zip(self.names, values, strict=True) if k in model}
        groups = {"posterior": self._dataset(posterior), "constant_data": self.constants}
        flags = {k: v for block in block_steps([self.step]) for k, v in block.stats.items()}
        idata = xr.DataTree.from_dict(groups | {"sample_stats": xr.Dataset(flags)})
        describe_bare_priors(model, idata)
        # Without a quantity that involves the data, a sampler that ignored them would pass.
        found = {"log_likelihood": fit}
        for key, series in spaced_elements(label_free(idata)).data_vars.items():
            if not str(series.dims[-1]).endswith("anchor"):  # Those depend on the chain itself.
                for index in np.ndindex(series.shape[2:]):
                    found[f"{key}{list(index) or ''}"] = series.values[0][(..., *index)]
        return found
