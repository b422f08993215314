"""Refuse a small file that would expand past what memory holds, before it does."""

import gzip
import zipfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

MOST_BYTES = 10**9
BYTES_PER_NUMBER = 8
BLOCK = 2**24


def require_room(n_bytes: float) -> None:
    """Refuse content of this size."""
    if n_bytes > MOST_BYTES:
        raise ValueError(
            f"It expands to about {n_bytes / 1e9:,.1f} GB, and the limit is "
            f"{MOST_BYTES / 1e9:g} GB. Save fewer rows or columns, or read it yourself and pass "
            "the table to a model."
        )


def gzip_size(path: Path) -> float:
    """Return what a gzipped file expands to, or estimate it once that is past the limit.

    The size that gzip records is of its last member alone, and wraps around at 4 GB.
    """
    packed, size = path.stat().st_size, 0
    with path.open("rb") as raw, gzip.open(raw) as stream:
        while size <= MOST_BYTES and (block := stream.read(BLOCK)):
            size += len(block)
        return size * packed / raw.tell()


def zip_size(path: Path) -> int:
    """Return the size of a workbook's parts, unpacked."""
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def parquet_size(parts: Sequence[str | Path]) -> int:
    """Return the size in memory of a Parquet table, or of as much as passes the limit."""
    layouts = [pq.read_metadata(part) for part in parts]
    size = sum(map(_stored_size, layouts))
    for part, layout in zip(parts, layouts, strict=True):
        for column in (each for each in layout.schema if each.physical_type == "BYTE_ARRAY"):
            if size <= MOST_BYTES and column.path == column.name:
                size += _text_size(part, column.name)
    return size


def _stored_size(layout: pq.FileMetaData) -> int:
    groups = [layout.row_group(i) for i in range(layout.num_row_groups)]
    chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    return sum(max(BYTES_PER_NUMBER * c.num_values, c.total_uncompressed_size) for c in chunks)


def _text_size(part: str | Path, name: str) -> int:
    """Measure a column of text. A long cell may be stored once, and stand in every row."""
    with pq.ParquetFile(part, read_dictionary=[name]) as file:
        chunks = file.read([name])[name].chunks
    coded = [chunk for chunk in chunks if isinstance(chunk, pa.DictionaryArray)]
    sizes = (pc.sum(pc.binary_length(each.dictionary).take(each.indices)) for each in coded)
    return sum(size.as_py() or 0 for size in sizes)
