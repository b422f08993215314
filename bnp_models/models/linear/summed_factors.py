"""Let the moves on whole features see the data with every factor score summed out.

Given the scores, such a move would rarely be accepted, as they have absorbed whatever the present
features miss. Without them, a row has more noise along each of the loadings' principal axes. So
the cells are shrunk along those until the noise is the same in every direction, and
`joint.log_joint` allows for the effects having shrunk with them.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bnp_models.models.linear.joint import Posterior
from bnp_models.models.linear.terms import Terms, regression


@contextmanager
def on_principal_axes(posterior: Posterior) -> Iterator[Posterior]:
    """Yield the posterior with perpendicular loadings, which make a whole row's update cheap."""
    data = posterior.data
    if not len(data.loadings):
        yield posterior
        return
    turn, lengths, axes = np.linalg.svd(data.loadings, full_matrices=False)
    loadings, scores = np.ascontiguousarray(lengths[:, None] * axes), turn.T @ data.scores
    yield posterior._replace(data=data._replace(loadings=loadings, scores=scores))
    data.scores[:] = turn @ scores


@contextmanager
def scores_summed_out(rng: np.random.Generator, posterior: Posterior) -> Iterator[Posterior]:
    """Yield the posterior without the scores, and redraw them if its features are changed."""
    data, structure, _, (noise_sd, _) = posterior
    if not len(data.loadings):
        yield posterior
        return
    turn, lengths, axes = np.linalg.svd(data.loadings, full_matrices=False)
    variances, before = noise_sd**2 + lengths**2, structure.z.copy()
    shrinks = noise_sd / np.sqrt(variances)[:, None]
    scores, left = turn.T @ data.scores, axes @ data.x.T
    along = left + lengths[:, None] * scores
    shrunk = data._replace(x=data.x + (shrinks * along - left).T @ axes, shrunk=shrinks * axes)
    yield posterior._replace(data=shrunk)
    if np.array_equal(before, structure.z):
        return
    # Along each axis, draw the effects and then the scores.
    none = Terms(data.scores[:0], data.loadings[:0], np.empty(0), 0, np.empty(0))
    regressors, sd, gram, *_ = regression(posterior, none)
    factor = np.linalg.cholesky(gram / variances[:, None, None] + np.diag(sd**-2.0))
    white = np.linalg.solve(factor, (along @ regressors.T / variances[:, None])[..., None])
    effects = np.linalg.solve(factor.mT, white + rng.standard_normal(white.shape))[..., 0]
    drawn = (lengths / variances)[:, None] * (along - effects @ regressors)
    drawn += shrinks * rng.standard_normal(drawn.shape)
    data.x[:] -= (lengths[:, None] * (drawn - scores)).T @ axes
    data.scores[:] = turn @ drawn
