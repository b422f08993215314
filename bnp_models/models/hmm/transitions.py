"""`transitions`: how the estimated states follow each other."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bnp_models.data.arguments import PROBABILITY, check_number
from bnp_models.models.hmm.result import SequenceResult, long_run_shares
from bnp_models.results.component import component
from bnp_models.results.summaries.clusters import checked_labels
from bnp_models.results.summaries.partition import partition


def transitions(
    idata: xr.DataTree,
    labels: ArrayLike | None = None,
    *,
    ci_prob: float = 0.9,
    name: str | None = None,
) -> xr.Dataset:
    """Describe how the states of `hdp_hmm` follow each other, and where they change.

    Each state of a draw counts for the estimated state that holds most of its rows. So a step
    between two parts of one estimated state is a stay.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `hdp_hmm`.
    labels : array_like of int, optional
        A state for each row, such as ``partition(idata, n_clusters=3)``. Default: `partition`.
    ci_prob : float, default 0.9
        The probability of the equal-tailed intervals.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.Dataset
        ``probability``
            The posterior mean of the transition matrix, from ``state`` to ``next_state``, given
            that the next state is one of these.
        ``stay``
            The posterior median of each state's expected stay, in steps. It is huge or infinite
            for a state that was never seen to end. A stay may also end in a state that no row
            has, so it is a little shorter than ``probability`` implies.
        ``share``
            The posterior mean of each state's share of the time, in the long run.
        ``change``
            For each ``row``, the probability that its state differs from that of the row before.
            It is 0 in a sequence's first row. Without `labels`, every state of a draw counts, also
            one that is too rare to be in the estimate. Any times are the coordinate ``time``.

        The first three have intervals, with names that end in ``_lower`` and ``_upper``. They are
        NaN for a state of `labels` that no draw has.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.hdp_hmm(bnp.datasets.nile()), random_seed=1, quiet=True)
    >>> change = bnp.transitions(idata)["change"]
    >>> change["time"][change.argmax("row")].item()
    1899
    """
    tail = (1 - check_number("ci_prob", ci_prob, PROBABILITY)) / 2
    part = component(idata, name).of_kind(SequenceResult)
    part.require_all_rows("Transitions")
    values = checked_labels(part.z, partition(idata, name=name) if labels is None else labels)[0]
    states, groups = np.unique(values, return_inverse=True)
    matrices, leaving = part.grouped_matrices(groups)
    with np.errstate(divide="ignore"):
        stays = 1 / leaving
    found = xr.Dataset(coords={"state": states, "next_state": states})
    shares = long_run_shares(matrices, np.bincount(groups))
    for key, draws in {"probability": matrices, "stay": stays, "share": shares}.items():
        dims = ("state", "next_state")[: draws.ndim - 1]
        middle, lower, upper = np.apply_along_axis(_summarise, 0, draws, tail, key == "stay")
        found = found.assign({key: (dims, middle)})
        found = found.assign({f"{key}_lower": (dims, lower), f"{key}_upper": (dims, upper)})
    row, times = part.z.dims[2], part.sequences.times
    coords = {row: part.z[row].values} | ({"time": (row, times.shown())} if times.name else {})
    change = _changes(part, None if labels is None else groups)
    return found.assign(change=xr.DataArray(change, coords, [row]))


def _summarise(draws: np.ndarray, tail: float, by_median: bool) -> np.ndarray:
    """Return the middle and the ends of the draws that have a state."""
    if not len(draws := draws[~np.isnan(draws)]):
        return np.full(3, np.nan)
    found = np.quantile(draws, [0.5, tail, 1 - tail], method="inverted_cdf")
    return found if by_median else np.append(draws.mean(), found[1:])


def _changes(part: SequenceResult, groups: np.ndarray | None) -> np.ndarray:
    (order, starts), draws = part.order, part.flat("z")
    total, found = np.zeros(len(order)), np.empty(len(order))
    for z in draws:
        path = (z if groups is None else part.groups_of_states(z, groups)[z])[order]
        total[1:] += path[1:] != path[:-1]
    found[order] = total * ~starts / len(draws)
    return found
