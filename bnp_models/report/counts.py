"""How many clusters or features are there, and how sure is that?"""

import math

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.diagnostics.quantities import SHARE_OF_FEATURE, feature_quantities
from bnp_models.plots.chains import count
from bnp_models.plots.partitions import similarity
from bnp_models.report.findings import Listing, Picture, Section
from bnp_models.report.words import counted, listed, percent, probability
from bnp_models.results.component import Component
from bnp_models.results.kinds import FeaturesResult
from bnp_models.results.summaries.draws import as_partitions, fewest_rows
from bnp_models.results.summaries.recurrence import in_every_chain, recurrence

QUESTION = "How sure is it?"
CLEAR, LIKELY = 0.9, 0.5  # Probabilities of the count that was found.
CLOSE = 2 / 3  # Another count is named if its probability is this share of that one's.
SURE_ROW = 0.9
FIRM, FEWEST_FIRM = 0.8, 5  # A share of the draws, and rows.
MOST_COUNTS, MOST_DESCRIBED = 12, 4


def spread(
    part: Component, noun: str, rule: str, found: int, main: np.ndarray, every: np.ndarray
) -> Section:
    """Set the count that was `found` beside its posterior.

    `main` is each draw's number of those that meet `rule`, and `every` counts the small ones too.
    """
    chance = float(np.mean(main == found))
    word = "clear" if chance >= CLEAR else "likely" if chance >= LIKELY else "uncertain"
    answer = (
        f"The count is {word}. The probability of exactly {counted(found, noun)} {rule} is "
        f"{probability(chance)}."
    )
    if (mode := int(np.bincount(main).argmax())) != found:
        answer += f" The likeliest count is {mode}, at {probability(float(np.mean(main == mode)))}."
        if mode > found:
            answer += f" Each {noun} is reported only if it recurs from draw to draw."
    else:
        rivals = np.bincount(main[main != found], minlength=1) / len(main)
        if rivals.max() >= CLOSE * chance:
            answer += f" A count of {rivals.argmax()} is close, at {probability(rivals.max())}."
    if chance < CLEAR:
        answer += f" Nine draws in ten have {_range(main)}."
    if _range(every) != _range(main):
        answer += f" If the smallest are counted too, nine draws in ten have {_range(every)}."
    shares = {f"{noun}s {rule}": main, f"{noun}s of any size": every}
    table = pd.DataFrame({k: pd.Series(v).value_counts(normalize=True) for k, v in shares.items()})
    table = table.loc[table.max(axis=1).nlargest(MOST_COUNTS).index].sort_index().fillna(0)
    how = "The posterior probability of the likeliest counts. Small ones come and go between draws."
    caption = f"The number of {noun}s of any size, in each chain."
    return Section(
        QUESTION,
        answer,
        [Listing(f"Number of {noun}s", how, table.map(probability).rename_axis("count"))],
        [Picture(caption, lambda: count(part.idata, name=part.name))],
        chance < LIKELY,
    )


def _range(counts: np.ndarray) -> str:
    lower, upper = np.quantile(counts, [0.05, 0.95], method="inverted_cdf")
    return f"{lower}" if lower == upper else f"{lower} to {upper}"


def least_rows(labels: np.ndarray, part: Component | None = None) -> int:
    """Return the size under which a cluster is only stray rows. The largest never is.

    Nor is a small one that nearly all the draws of a result have.
    """
    sizes = np.bincount(labels)
    least = min(math.ceil(fewest_rows(sizes)), int(sizes.max()))
    if part is not None and (is_small := (sizes >= FEWEST_FIRM) & (sizes < least)).any():
        for size in sizes[is_small & (recurrence(part.z, labels).mean(0) >= FIRM)]:
            least = min(least, size - size // 5)  # It is smaller in some draws.
    return int(least)


def sized(sizes: np.ndarray) -> str:
    """List some sizes, or give the range of many."""
    if len(sizes) > MOST_COUNTS:
        return f"{sizes.min():,} to {sizes.max():,}"
    return listed([f"{size:,}" for size in sizes], MOST_COUNTS)


def describe_partition(
    labels: np.ndarray, empty: np.ndarray | bool = False, part: Component | None = None
) -> tuple[str, str]:
    """Return a headline and a few sentences that tell the clusters from stray rows.

    A row that is `empty` of data may be placed alone, but is no outlier.
    """
    sizes, least = np.bincount(labels), least_rows(labels, part)
    strays = sizes < least
    n_unplaced = int(np.sum(strays[labels] & empty))
    n_strays, n_found = int(sizes[strays].sum()) - n_unplaced, int((~strays).sum())
    found = counted(n_found, "cluster")
    text = f"There {'is' if n_found == 1 else 'are'} {found}, of {sized(sizes[~strays])} rows."
    if n_strays:
        found += f" and {counted(n_strays, 'stray row')}"
        text += (
            f" {counted(n_strays, 'stray row')} {'fits' if n_strays == 1 else 'fit'} no cluster. "
            f"A set of under {least} rows counts as strays, and not as a cluster."
        )
    if lone := int(np.sum(_is_lacked(labels, part) & ~strays)):
        text += f" Some chain lacks {lone} of the clusters."
    if n_unplaced:
        text += f" {counted(n_unplaced, 'row')} with no data could be in any."
    return f"{found} in {counted(len(labels), 'row')}", text


def _is_lacked(labels: np.ndarray, part: Component | None) -> np.ndarray:
    if part is None or part.n_chains < 2:
        return np.zeros(labels.max() + 1, bool)
    return ~in_every_chain(part.z, labels)


def mark_clusters(
    described: pd.DataFrame,
    labels: np.ndarray,
    empty: np.ndarray | bool = False,
    part: Component | None = None,
) -> pd.DataFrame:
    """Say in the index of a table of clusters which are strays, `empty` or not in every chain."""
    has_data = np.bincount(labels, np.broadcast_to(np.logical_not(empty), labels.shape)) > 0
    kinds = ~has_data, np.bincount(labels) < least_rows(labels, part), _is_lacked(labels, part)
    notes = np.select(kinds, [" (no data)", " (stray)", " (not in every chain)"], "")
    return described.set_axis(pd.Index([f"{k}{x}" for k, x in enumerate(notes)], name="cluster"))


def cluster_spread(part: Component, labels: xr.DataArray) -> Section:
    """Say how sure the number of clusters is, and how sure the rows' labels are."""
    draws, least = as_partitions(part.z), least_rows(labels.values, part)
    main, every = draws.total(1 * (draws.sizes >= least)), np.diff(draws.offsets)
    found = int((np.bincount(labels.values) >= least).sum())
    section = spread(part, "cluster", f"of {least} rows or more", found, main, every)
    sure = percent(float(np.mean(labels["certainty"].values >= SURE_ROW)))
    rows = f"Of the rows, {sure} stay in their cluster in at least nine draws in ten."
    caption = (
        "How often each pair of rows shares a cluster. Dark blocks are clusters that are sure."
    )
    picture = Picture(caption, lambda: similarity(part.idata, labels, name=part.name))
    return section._replace(
        answer=f"{section.answer} {rows}", pictures=[*section.pictures, picture]
    )


def feature_spread(part: FeaturesResult, found: xr.DataArray, noun: str, unit: str) -> Section:
    """Say how sure the number of features is."""
    least = max(2, math.ceil(SHARE_OF_FEATURE * len(part.rows)))
    draws = feature_quantities(part)
    n, rule = int((found["size"] >= least).sum()), f"of {least} {unit}s or more"
    return spread(part, noun, rule, n, draws["n_substantial"], draws["n_active"])


def describe_features(found: xr.DataArray, noun: str, unit: str) -> str:
    """Say in a few sentences which features most draws have."""
    if not (n := found.sizes["feature"]):
        return f"No {noun} recurs in most of the draws."
    text = f"{counted(n, noun)} {'recurs' if n == 1 else 'recur'} in most of the draws."
    if found["n_values"].max() > 2 and n <= MOST_DESCRIBED:
        for f, sizes in enumerate(map(np.bincount, found.values.T)):
            text += f" {noun.title()} {f} has {len(sizes)} values, of {sized(sizes)} {unit}s."
    else:
        subject = "It sets" if n == 1 else "They set"
        text += f" {subject} apart {sized(found['size'].values)} {unit}s."
    if lone := int((~found["every_chain"]).sum()):
        text += f" Some chain lacks {lone} of them."
    return text
