"""Labels that come back from PyMC, and from a saved result, as they went in."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd


def storable(index: pd.Index) -> pd.Index:
    """Keep labels that a saved result can hold, and spell the others as text."""
    plain = index
    if not isinstance(index.dtype, np.dtype) and index.nlevels == 1 and not index.hasnans:
        plain = pd.Index(np.asarray(index), name=index.name)  # Nullable, Arrow's or categorical.
    kind = plain.dtype.kind if isinstance(plain.dtype, np.dtype) else "O"
    if kind == "M" and (plain.min() < pd.Timestamp.min or plain.max() > pd.Timestamp.max):
        # xarray reads dates as nanoseconds, and cannot open a file with one that does not fit.
        return pd.Index(plain.astype(str).fillna("NaT"), dtype=object)
    if kind in "iufMm":
        return plain
    return pd.Index(list(map(as_text, index.tolist())), dtype=object, name=index.name)


def with_dates(index: pd.Index) -> pd.Index:
    """Give dates their dtype. pandas 2 leaves those before 1678 as objects."""
    if index.inferred_type == "datetime" and not any(getattr(x, "tzinfo", None) for x in index):
        return index.astype("datetime64[us]")
    return index


def as_text(label: object) -> str:
    """Spell a label, without the NULs that netCDF cannot store."""
    return str(label).replace("\0", "")


def exact(labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Return a dimension's labels in types that survive ``np.array``, which PyMC applies.

    Python's integers would be rounded if some are above 2**63, and pandas' dates become objects.
    """
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels, tupleize_cols=False)
    index = with_dates(index)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "uMm":
        return tuple(storable(index).to_numpy())
    return tuple(labels)
