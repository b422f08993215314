"""Label any rows by a fit, block by block. Lazy rows get lazy labels."""

from typing import Any

import numpy as np
import xarray as xr

from bnp_models.data.text import quoted
from bnp_models.models.large.passes import Mixture, likelihood_of, pieces
from bnp_models.models.large.reading import Layout
from bnp_models.models.large.result import BlockResult
from bnp_models.models.large.source import Block, Source, as_source
from bnp_models.moves.partitions.given_atoms import label_shares


def shares_of(block: Block, start: int, layout: Layout, mixture: Mixture) -> np.ndarray:
    """Return each row's probability of each cluster."""
    tables = (layout.table(*each) for each in pieces(block, start))
    laid_out = (likelihood_of(layout, table, mixture).blocks for table in tables)
    return np.vstack([label_shares(each, mixture.atoms, mixture.log_weights) for each in laid_out])


def labels_of(block: Block, start: int, layout: Layout, mixture: Mixture) -> np.ndarray:
    """Return each row's likeliest cluster."""
    found = [shares_of(*each, layout, mixture).argmax(1) for each in pieces(block, start)]
    return np.concatenate(found).astype(np.int32)


def judge(part: BlockResult, source: Source) -> tuple[Layout, Mixture]:
    """Return the last two arguments of those functions. The clusters are the last draw's."""
    names = source.names
    if (
        names[0] == "x0"
        and len(names) == len(part.given_columns)
        and not set(names) & set(part.column_names)
    ):
        names = part.given_columns  # An array has no names of its own.
    if absent := [name for name in part.column_names if name not in names]:
        raise ValueError(f"The rows lack the columns {quoted(absent)}.")
    return part.layout(names), part.lasting(-1, part.likelihood())


def labels(part: BlockResult, source: Source) -> Any:
    """Return `labels_of` every row."""
    return source.each(labels_of, np.empty(0, np.int32), *judge(part, source))


def shares(part: BlockResult, source: Source) -> Any:
    """Return `shares_of` every row."""
    return source.each(shares_of, np.empty((0, max(part.n_lasting, 1))), *judge(part, source))


def partition(part: BlockResult, data: object) -> xr.DataArray:
    """Do the work of `bnp_models.partition`."""
    source = as_source(data, None)
    index = getattr(getattr(source, "x", None), "index", None)
    coords = {} if index is None else {"row": index.to_numpy()}
    return xr.DataArray(labels(part, source), coords, ["row"], "cluster")
