"""The penalty path of a MAD-Bayes estimator."""

import numpy as np
import pandas as pd

from bnp_models.plots.style import colour, panels, whole_ticks


def penalty_path(path: pd.DataFrame) -> np.ndarray:
    """Draw the number of components against the penalty, and the fit against that number.

    Parameters
    ----------
    path : pandas.DataFrame
        What `bnp_models.penalty_path` returned.

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> x, truth = bnp.datasets.make_blobs(300, 3, random_seed=1)
    >>> axes = bnp.plots.penalty_path(bnp.penalty_path(bnp.DPMeans(random_state=0), x))
    """
    axes = counts, fits = panels(1, 2, (4.2, 3.3))[0]
    counts.plot(path.index, path["n_components"], "o-", drawstyle="steps-mid", color=colour(0))
    counts.set(xscale="log", xlabel="penalty (squared data units)", ylabel="number of components")
    fits.plot(path["n_components"], path["residual"], "o", color=colour(0))
    fits.set(xlabel="number of components", ylabel="residual sum of squares")
    whole_ticks(counts.yaxis, fits.xaxis)
    return axes
