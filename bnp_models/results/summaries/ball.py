"""The credible ball around an estimated partition."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bnp_models.data.arguments import PROBABILITY, check_choice, check_number
from bnp_models.processes.labels import largest_first
from bnp_models.results.summaries.bare import LabelDraws, one_partition
from bnp_models.results.summaries.clusters import checked_labels
from bnp_models.results.summaries.draws import LOSSES, as_partitions, distances
from bnp_models.results.summaries.partition import estimate

ROUNDING = 1e-10  # Distances that are closer than this are the same sum in another order.


def credible_ball(
    idata: LabelDraws,
    labels: ArrayLike | None = None,
    *,
    ci_prob: float = 0.95,
    loss: str = "vi",
    name: str | None = None,
) -> xr.Dataset:
    """Find the smallest ball around a partition that holds a given share of the posterior.

    Like `partition`, it reads only some draws of a result with over 100 million labels.

    Parameters
    ----------
    idata : xarray.DataTree or array_like
        The result of sampling a mixture, or labels from any sampler, as `partition` takes them.
    labels : array_like of int, optional
        The ball's centre. Default: `partition` with the same loss.
    ci_prob : float, default 0.95
        The least share of the draws that the ball holds.
    loss : {"vi", "binder"}, default "vi"
        The distance: the variation of information in nats, or the share of pairs of rows on
        which two partitions disagree.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.Dataset
        ``radius``, ``probability``
            The ball's radius, and the share of draws in it. Ties can raise that above `ci_prob`.
        ``estimate``
            The centre's label for each row.
        ``labels``, ``distance``, ``n_clusters``
            For each ``bound``, a draw in the ball, with 0 for its largest cluster. The
            ``"horizontal"`` bound is the farthest from the centre. The ``"upper"`` vertical bound
            is the farthest of those with the fewest clusters, and the ``"lower"`` of those with
            the most. Of equally far draws, the first is given.

    References
    ----------
    Wade, S. and Ghahramani, Z. (2018). Bayesian cluster analysis: point estimation and credible
    balls. *Bayesian Analysis* 13(2), 559-626.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> draws = 8 * [[1, 1, 1, 2, 2, 2]] + [[1, 1, 1, 1, 1, 1], [1, 1, 3, 2, 2, 2]]
    >>> ball = bnp.credible_ball(draws, ci_prob=0.9)
    >>> round(float(ball["radius"]), 3)
    0.318
    >>> ball["labels"].sel(bound="lower").values
    array([1, 1, 2, 0, 0, 0])
    """
    check_choice("loss", loss, LOSSES)
    ci_prob = check_number("ci_prob", ci_prob, PROBABILITY)
    z = one_partition(idata, name).z
    draws, row = as_partitions(z), z.dims[-1]
    centre = estimate(draws, loss) if labels is None else checked_labels(z, labels)[0]
    distance, counts = distances(draws, largest_first(centre), loss), np.diff(draws.offsets)
    distance[distance < ROUNDING] = 0
    n_inside = max(int(np.ceil(ci_prob * draws.n_draws - ROUNDING)), 1)
    radius = np.sort(distance)[n_inside - 1]
    inside = distance <= radius + ROUNDING
    candidates = {
        "horizontal": inside,
        "upper": inside & (counts == counts[inside].min()),
        "lower": inside & (counts == counts[inside].max()),
    }
    bounds = [
        np.argmax(each & (distance >= distance[each].max() - ROUNDING))
        for each in candidates.values()
    ]
    found = {
        "radius": radius,
        "probability": inside.mean(),
        "estimate": (row, centre),
        "labels": (("bound", row), [largest_first(draws.labels[:, s]) for s in bounds]),
        "distance": ("bound", distance[bounds]),
        "n_clusters": ("bound", counts[bounds]),
    }
    return xr.Dataset(found, {"bound": list(candidates), row: z[row]}, {"loss": loss})
