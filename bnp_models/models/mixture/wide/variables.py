"""A wide table's columns, as random variables. The scores and the weights are summed out."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable
from scipy.special import gammaincinv

from bnp_models._pymc import laws
from bnp_models._pymc.builder import Builder
from bnp_models._pymc.pytensor_internals import runs_in_python
from bnp_models._pymc.terms import TermRV, centred_law
from bnp_models.data.columns import Column
from bnp_models.data.intervals import as_recorded
from bnp_models.data.wild import drawn_in
from bnp_models.families.family import Law
from bnp_models.families.likelihood import Group
from bnp_models.families.warps import unwarp_columns
from bnp_models.models.mixture.in_units import add_in_units
from bnp_models.models.mixture.wide.layer import WARP, Wide
from bnp_models.models.mixture.wide.rows import Drawn, WideRows, ends_of
from bnp_models.models.mixture.wide.scores import Bells, unpacked
from bnp_models.models.mixture.wide.weights import HEAVIEST, UNDERFLOW

OWNED = "noise_sd", "loading_sd", "intercept", "loadings"


class _InPython(Op):
    """An operation on some columns, whose output has the first axes of its first input."""

    __props__ = ("columns",)
    n_axes: int
    compute: Callable[..., np.ndarray]

    def __init__(self, columns: tuple[Column, ...]) -> None:
        self.columns, self._last = columns, (list[np.ndarray](), np.empty(0))

    def make_node(self, *inputs: TensorVariable) -> Apply:
        inputs = tuple(pt.as_tensor(each).astype("float64") for each in inputs)
        shape = inputs[0].type.shape[: self.n_axes]
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=shape)])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        # PyMC's steps evaluate a density again and again, with no change to its inputs.
        given, found = self._last
        pairs = zip(given, inputs, strict=False)
        if not given or not all(np.array_equal(*each, equal_nan=True) for each in pairs):
            self._last = given, found = [np.array(each) for each in inputs], self.compute(*inputs)
        outputs[0][0] = found.copy()


@runs_in_python
class Recorded(_InPython):
    """The cells that some transformed values give."""

    n_axes = 2

    def compute(self, latent: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """Undo the transform and the map of wild cells, and record what is left."""
        x = np.array(latent.T, order="C")
        unwarp_columns(np.array(warps, order="C"), np.arange(len(x)), x)
        for column, own in zip(self.columns, x, strict=True):
            own[:] = as_recorded(
                column, drawn_in(column, own, True)[0] if column.knots else own, own[:0]
            )
        return x.T


@runs_in_python
class Quantile(_InPython):
    """Of the standard gamma law."""

    n_axes = 2

    def compute(self, level: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """Return it, above zero."""
        return np.maximum(gammaincinv(shape, level), UNDERFLOW)


@runs_in_python
class WideDensity(_InPython):
    """Each row's log density in its cluster, as ``rows.py`` finds it. No sampler depends on it."""

    n_axes = 1

    def compute(
        self, x: np.ndarray, z: np.ndarray, design: np.ndarray, *rest: np.ndarray
    ) -> np.ndarray:
        """`rest` has the two atoms, and then the other fields of `Drawn`."""
        packed, location, known, loadings, noise_sd, df, warps = rest
        used, labels = np.unique(z.astype(int).clip(0, len(packed) - 1), return_inverse=True)
        if not packed[used, 0].all():  # An occupied slot has no atom.
            return np.full(len(x), -np.inf)
        bells = Bells.of(location[used], unpacked(packed[used], len(loadings)))
        drawn, found = Drawn(known, loadings, noise_sd, df.item(), warps, bells), np.empty(len(x))
        for some in np.array_split(np.arange(len(x)), min(1 + x.size // 2**22, len(x))):
            rows = WideRows(drawn, ends_of(self.columns, x[some]), design[some])
            correction = rows.correction(np.random.default_rng(0), np.eye(len(used))[labels[some]])
            found[some] = rows.log_p[labels[some], np.arange(len(some))] + correction
        return found


class WideRecipe(NamedTuple):
    """The laws of a wide table's coefficients and cells."""

    wide: Wide

    def intercept_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the intercept, given "noise_sd"."""
        sigma = self.wide.known_sd[0] * inputs["noise_sd"]
        return laws.summed(laws.standard("Normal", mu=self.wide.warps[:, 3], sigma=sigma))

    def effects_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the covariates' effects, given "noise_sd"."""
        return centred_law({"sd": self.wide.known_sd[1:, None] * inputs["noise_sd"]})

    def loadings_law(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the prior of the loadings, given "loading_sd" and "noise_sd"."""
        law = centred_law({"sd": inputs["loading_sd"][:, None] * inputs["noise_sd"]})
        return Law(law.draw.astype("float32"), law.logp, law.typical.astype("float32"))

    def cell_law(
        self, group: Group, inputs: dict[str, TensorVariable], own: SimpleNamespace
    ) -> Law:
        """Return the law of the `group` of columns. `own` has each row's atoms of the scores."""
        z, noise_sd, df = inputs["z"], inputs["noise_sd"], inputs["real_df"]
        design, known = pt.ones((z.type.shape[0], 1)), inputs["intercept"][None]
        if "covariates" in inputs:
            design = pt.concatenate(
                [design, inputs["covariates"] - inputs["covariates"].mean(0)], 1
            )
            known = pt.concatenate([known, inputs["covariate_effects"]])
        warps = pt.stack([pt.broadcast_to(inputs[key], (len(group.columns),)) for key in WARP], 1)
        loadings, half = inputs["loadings"].astype("float64"), pt.where(pt.isinf(df), 1.0, df) / 2
        means = design @ known + own.cluster_location @ loadings
        covariance = laws.unpacked(own.cluster_factor, own.spread)
        apart = laws.mv_normal(pt.zeros_like(own.cluster_location), covariance).draw @ loadings
        apart += pm.Normal.dist(pt.zeros_like(means), noise_sd)
        level = pm.Uniform.dist(0.0, design[:, :1] * pt.gammainc(half, half * HEAVIEST))
        weights = pt.where(pt.isinf(df), 1.0, Quantile(())(level, half) / half)
        record, atoms = (
            Recorded(group.columns),
            (inputs["cluster_factor"], inputs["cluster_location"]),
        )

        def logp(value: TensorVariable) -> TensorVariable:
            given = z, design, *atoms, known, loadings, noise_sd, df, warps
            return WideDensity(group.columns)(value, *given)[:, None]

        return Law(record(means + apart / pt.sqrt(weights), warps), logp, record(means, warps))


def add_columns(
    builder: Builder, wide: Wide, group: Group, inputs: dict[str, TensorVariable]
) -> None:
    """Add the columns' noise and coefficients to the model, and to `inputs`."""
    column, n = builder.dim_name("real_column"), len(wide.warps)
    names = builder.labels["factor"] = list(range(np.size(wide.loading.scale)))
    factor, recipe = builder.dim("factor", names), WideRecipe(wide)
    inputs["noise_sd"] = builder.hyper("noise_sd", wide.noise, {column: n}, summarised=False)
    inputs["loading_sd"] = builder.hyper("loading_sd", wide.loading, {factor: len(names)}, False)
    for key, law, dims in [
        ("intercept", recipe.intercept_law, [column]),
        ("loadings", recipe.loadings_law, [factor, column]),
    ]:
        inputs[key] = builder.add(key, TermRV.create(law, inputs), dims)
    builder.dims |= {"noise_sd": ["real_column"], "intercept": ["real_column"]}
    builder.dims |= {"loading_sd": ["factor"], "loadings": ["factor", "real_column"]}
    if group.has_moments:
        packed, loadings = inputs["cluster_factor"], inputs["loadings"].astype("float64")
        covariance = laws.unpacked(packed, pt.ones((1, len(names))))
        squares = ((covariance @ loadings) * loadings).sum(1) + inputs["noise_sd"] ** 2
        locations = inputs["intercept"] + inputs["cluster_location"] @ loadings
        add_in_units(
            builder,
            group,
            inputs,
            builder.dim_name("cluster"),
            squares * (packed[:, :1] > 0),
            locations,
        )
