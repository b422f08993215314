"""A wide mixture's factors, in a form that draws agree on."""

import numpy as np
import xarray as xr

from bnp_models.data.covariates import expanded
from bnp_models.models.mixture.wide.pilot import largest_of_noise
from bnp_models.models.mixture.wide.predictive import WideColumns
from bnp_models.results.component import Component
from bnp_models.results.summaries.draws import evenly
from bnp_models.results.summaries.factors import aligned

MOST_DRAWS, FEWEST_DRAWS = 200, 16
MOST_CELLS = 2_000_000  # In all the draws whose scores are drawn.
N_PATHS = 2
BATCH = 2**22  # Cells.


def factors(part: Component) -> xr.Dataset:
    """Draw the scores, which a result does not store, and give them unit variance over the rows."""
    part.require_all_rows("The factors")
    columns, x, z = WideColumns(part), part.table.values, part.flat("z")
    design, rng = expanded(*part.covariates[:2]), np.random.default_rng(0)
    draws = evenly(len(z), int(np.clip(MOST_CELLS // x.size, FEWEST_DRAWS, MOST_DRAWS)))
    scores, design = np.empty((len(draws), len(x), part.n_factors)), design - design.mean(0)
    for some in np.array_split(np.arange(len(x)), min(1 + x.size // BATCH, len(x))):
        for own, draw in zip(scores, draws, strict=True):
            rows = columns.rows(draw, part.columns, x[some], design[some])
            clusters = np.unique(z[draw], return_inverse=True)[1][some]
            own[some] = rows.draw_scores(rng, clusters, N_PATHS)[0]
    scores -= scores.mean(1, keepdims=True)
    root = np.linalg.cholesky(scores.mT @ scores / len(x))
    scores, loadings = np.linalg.solve(root, scores.mT).mT, root.mT @ part.flat("loadings")[draws]
    names, noise = [part.column_names[j] for j in columns.positions], part.flat("noise_sd")[draws]
    least = (largest_of_noise(len(x), len(names)) - 1) ** 0.5
    return aligned(part, scores, loadings, noise, names, least)
