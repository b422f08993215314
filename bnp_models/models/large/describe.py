"""`describe_clusters`, from what the passes added up."""

import numpy as np
import pandas as pd

from bnp_models.models.large.passes import Measures
from bnp_models.models.large.result import BlockResult
from bnp_models.results.summaries.clusters import insert_summary

N_SAMPLES = 2000  # Given the passes' totals, from which an interval is taken.


def describe(part: BlockResult, tail: float) -> pd.DataFrame:
    """An interval allows for the passes' differences, and for doubt given one pass's rows."""
    rng, n, table = np.random.default_rng(0), max(part.n_lasting, 1), part.table
    sizes, averages = part.flat("cluster_size")[:, :n], part.flat("cluster_average")[:, :n]
    firsts, at = (
        Measures.of(table, np.zeros(len(table.columns))).firsts,
        np.arange(N_SAMPLES) % len(sizes),
    )
    variances = iter(np.diagonal(part.flat("cluster_scatter")[0, :n], axis1=1, axis2=2).T)
    middles, apart = dict[str, object](), dict[str, float]()
    drawn = {"size": sizes, "share": rng.beta(sizes[at] + 1e-9, part.n_rows - sizes[at] + 1)}
    for j, column in enumerate(part.columns):
        counts, own = averages[:, :, firsts[-1] + j], averages[:, :, firsts[j] : firsts[j + 1]]
        weights = counts.sum(0) + 1e-300
        means = (np.nan_to_num(own) * counts[..., None]).sum(0) / weights[:, None]
        if column.labelled:
            usual, within = means.argmax(1), (means * (1 - means)).sum(1)
            hits = (np.nan_to_num(own[:, np.arange(n), usual]) * counts)[at]
            found = rng.beta(hits + 0.5, np.maximum(counts[at] - hits, 0) + 0.5)
            shown = [
                f"{column.levels[k]} ({share:.0%})"
                for k, share in zip(usual, means.max(1), strict=True)
            ]
            middles[column.name] = np.where(counts.any(0), shown, "")
        else:
            within, count = np.nan_to_num(next(variances)).clip(0), np.maximum(counts[at], 2)
            found = own[at, :, 0] + rng.standard_t(count - 1) * np.sqrt(within / (count - 1))
            middles[column.name] = np.where(counts.any(0), means[:, 0], np.nan)
        between = weights @ ((means - np.average(means, 0, weights)) ** 2).sum(1)
        apart[column.name] = float(between / (between + weights @ within + 1e-300))
        drawn[f"{column.name} (data)" if column.name in ("size", "share") else column.name] = found
    order = sorted(apart, key=lambda name: -apart[name])
    described = pd.DataFrame({name: middles[name] for name in order}).rename_axis("cluster")
    insert_summary(described, 0, "size", sizes.mean(0).round().astype(int))
    ends = {
        key: pd.DataFrame(each).quantile([tail, 1 - tail]).to_numpy() for key, each in drawn.items()
    }
    bounds = {
        f"{key}_{end}": ends[key][i] for key in ends for i, end in enumerate(("lower", "upper"))
    }
    described = pd.concat([described, pd.DataFrame(bounds, described.index)], axis=1)
    described.attrs["separation"] = {name: apart[name] for name in order}
    return described
