"""Did a fit find the truth that its data were simulated from?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from bnp_models.data.arguments import PROBABILITY, check_labels, check_number
from bnp_models.diagnostics.quantities import SHARE_OF_FEATURE
from bnp_models.results.component import Component, component
from bnp_models.results.coordinates import in_order
from bnp_models.results.kinds import FeaturesResult, Quantity
from bnp_models.results.summaries.draws import as_partitions
from bnp_models.results.summaries.feature_draws import agreement, feature_sizes, overlaps
from bnp_models.results.summaries.matching import ALIKE
from bnp_models.results.summaries.partition import estimate


@dataclass(frozen=True, repr=False)
class Recovery:
    """What `check_recovery` found.

    Attributes
    ----------
    recovered : bool
        Whether all the true structure was found, with no substantial extra feature.
    structure : pandas.DataFrame
        For the partition, or each true feature: the ``match`` in `features` and its ``agreement``.
        For views, ``columns`` says whether the match has the right ones.
    n_extra : int
        Estimated features that match no true one and cover at least 5% of the rows.
    intervals : pandas.DataFrame
        For each true number: the posterior mean, ArviZ's interval, and whether it is ``covered``.
    ci_prob : float
        The probability of those intervals.
    """

    recovered: bool
    structure: pd.DataFrame
    n_extra: int
    intervals: pd.DataFrame
    ci_prob: float = 0.9

    @property
    def coverage(self) -> float:
        """The share of intervals that cover the truth."""
        return float(self.intervals["covered"].mean())

    def __bool__(self) -> bool:
        return self.recovered

    def __repr__(self) -> str:
        verdict = "Recovered" if self.recovered else "Not recovered"
        lines = [f"{verdict}. Extra features: {self.n_extra}.", self.structure.round(3).to_string()]
        if len(self.intervals):
            lines.append(
                f"{self.coverage:.0%} of {len(self.intervals)} intervals of probability "
                f"{self.ci_prob:g} cover the truth."
            )
        return "\n".join(lines)


def check_recovery(
    idata: xr.DataTree,
    truth: Any,
    *,
    min_agreement: float | None = None,
    ci_prob: float = 0.9,
    name: str | None = None,
) -> Recovery:
    """Compare a fit with the truth, up to the order and labels of clusters and features.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling. Pass ``idata.isel(chain=[0])`` to judge one chain.
    truth : dict or array_like
        What a generator in `bnp_models.datasets` returned, or just the true labels. The key ``z``
        holds the labels, and ``view`` each column's view. ``effects``, ``intercept``,
        ``cluster_mean`` and any other variable of the posterior are compared with their intervals.
    min_agreement : float, optional
        The agreement that counts as found. It is the adjusted Rand index, with default 0.95, or
        for an IBP with no intercept Cohen's kappa, with default 0.8: one binary feature's evidence
        often leaves a few rows in doubt. So may a view's few columns, and there the default is 0.7.
    ci_prob : float, default 0.9
        Probability of the equal-tailed intervals.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    Recovery
        True if recovered. It has the tables ``structure`` and ``intervals``, and ``coverage``.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> data, truth = bnp.datasets.make_blobs(200, random_seed=1)
    >>> idata = bnp.sample(bnp.dp_mixture(data), random_seed=1, quiet=True)
    >>> bnp.check_recovery(idata, truth).recovered
    True
    """
    part, truth = component(idata, name), truth if isinstance(truth, Mapping) else {"z": truth}
    z, row = truth.get("z", ()), part.z.dims[2]
    if isinstance(z, xr.DataArray) and row in z.indexes:
        z = in_order(z, row, part.rows).transpose(row, ...)
    z = np.asarray(z)
    if isinstance(part, FeaturesResult):
        _check_shape(z, len(part.rows), 2, "a label of every feature")
        structure, n_extra, default, quantities = _compare_features(part, z, truth)
    else:
        _check_shape(z, len(part.rows), 1, "one label")
        structure, n_extra, default, quantities = _compare_partition(part, z, truth)
    least = default if min_agreement is None else min_agreement
    found = (structure["agreement"] >= check_number("min_agreement", least, PROBABILITY)).all()
    found &= np.all(structure.get("columns", True))
    for key in truth.keys() - {"z", "effects", "view"}:
        if part.has(key) and not key.startswith("cluster_"):
            quantities.append((key, part.flat(key), part.as_modelled(key, truth[key])))
    intervals = pd.DataFrame(
        _intervals(sorted(quantities, key=lambda quantity: quantity[0]), ci_prob),
        columns=["", "truth", "mean", "lower", "upper", "covered"],
    ).set_index("")
    return Recovery(bool(found and not n_extra), structure, n_extra, intervals, ci_prob)


def _check_shape(truth: np.ndarray, n_rows: int, n_axes: int, wanted: str) -> None:
    if truth.shape[:1] != (n_rows,) or truth.ndim != n_axes:
        raise ValueError(f"truth needs {wanted} for each of {n_rows} rows, got {truth.shape}.")


def _compare_partition(
    part: Component, z: np.ndarray, truth: Mapping[str, Any]
) -> tuple[pd.DataFrame, int, float, list[Quantity]]:
    values, labels = np.unique(z, return_inverse=True)
    score = agreement(estimate(as_partitions(part.z))[None], labels, oriented=False)
    # In each draw, a true cluster stands for the one that holds most of its rows.
    slots, quantities = overlaps(part.flat("z"), labels).argmax(1), []
    for key in (key for key in truth if key.startswith("cluster_") and part.has(key)):
        drawn, true = part.flat(key)[np.arange(len(slots))[:, None], slots], np.asarray(truth[key])
        quantities.append((key, drawn, true if len(true) == len(values) else true[values]))
    return pd.DataFrame({"match": 0, "agreement": score}, ["partition"]), 0, 0.95, quantities


def _compare_features(
    part: FeaturesResult, z: np.ndarray, truth: Mapping[str, Any]
) -> tuple[pd.DataFrame, int, float, list[Quantity]]:
    if z.dtype.kind in "OUS":
        z = np.column_stack([np.unique(column, return_inverse=True)[1] for column in z.T])
    true, found = check_labels("truth", z, part.oriented).T, part.recurring()
    kept = np.flatnonzero(feature_sizes(true, part.oriented))
    scores = np.zeros((len(kept), len(found)))
    if len(kept):
        for f, each in enumerate(found):
            scores[:, f] = agreement(true[kept], each.labels, part.oriented)
    table = pd.DataFrame({"match": -1, "agreement": 0.0}, pd.Index(kept, name="true feature"))
    quantities: list[Quantity] = []
    for t, f in zip(*linear_sum_assignment(scores, maximize=True), strict=True):
        table.loc[kept[t], ["match", "agreement"]] = f if scores[t, f] > ALIKE else -1, scores[t, f]
        if scores[t, f] > ALIKE:
            quantities += part.compare(truth, kept[t], true[kept[t]], found[f])
    if (columns := part.has_columns_of(truth, table["match"], found)) is not None:
        table["columns"] = columns
    extra = [each.labels for f, each in enumerate(found) if f not in table["match"].values]
    n_extra = sum(np.count_nonzero(labels) >= SHARE_OF_FEATURE * len(z) for labels in extra)
    return table, int(n_extra), part.least_agreement, quantities


def _intervals(quantities: list[Quantity], ci_prob: float) -> Iterator[tuple[object, ...]]:
    for key, drawn, true in quantities:
        true, mean = np.broadcast_to(true, drawn.shape[1:]), drawn.mean(0)
        bounds = arviz_stats.eti(np.moveaxis(drawn, 0, -1), prob=ci_prob, axis=-1)
        for at in np.ndindex(true.shape):
            label, (lower, upper) = f"{key}{list(at) if at else ''}", bounds[at]
            yield label, true[at], mean[at], lower, upper, lower <= true[at] <= upper
