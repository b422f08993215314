"""Read the kinds of file that store their columns' types: Parquet, JSON Lines and Stata."""

import json
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from bnp_models.data.arguments import MissingCodes
from bnp_models.data.codes import chosen_codes, without_codes
from bnp_models.data.sizes import parquet_size, require_room
from bnp_models.data.text import quoted

PARQUET = b"PAR1"
STATA = re.compile(rb"<sta|[\x68-\x73][\x01\x02]\x01")  # From version 13, and before it.
# A record, or a list of them. One after a comment matches too, to get JSON's error and not CSV's.
JSON = re.compile(rb'\s*(?:[#/`][^\r\n]*[\r\n]\s*)*(\[\s*)?\{\s*"')


def start_of(file: Path) -> bytes:
    """Return the bytes that tell a file's kind."""
    with file.open("rb") as stream:
        return stream.read(4)


def read_parquet(file: Path) -> pd.DataFrame:
    """Read one Parquet file."""
    require_room(parquet_size([file]))
    return pd.read_parquet(file)


def open_parts(folder: Path) -> tuple[ds.FileSystemDataset, list[str]]:
    """Open a Parquet folder without reading it. Also name the columns that its subfolders hold.

    Arrow passes over names that begin with a point or an underscore.
    """
    parts = ds.dataset(folder, pa.schema([])).files
    others = [Path(part).name for part in parts if start_of(Path(part)) != PARQUET]
    if others or not parts:
        raise ValueError(
            f"It is a folder with {quoted(others) or 'no files'}, not the parts of a Parquet "
            "table. Name one file."
        )
    parts.sort(key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), part))  # 2 before 10.
    found = ds.dataset(parts, partitioning="hive", partition_base_dir=str(folder))
    schemas = [part.physical_schema for part in found.get_fragments()]
    _require_alike([Path(part).relative_to(folder) for part in found.files], schemas)
    # Arrow would read "site=007" as the number 7.
    keys = pa.schema(
        [(key, pa.string()) for key in found.schema.names if key not in schemas[0].names]
    )
    # A column that is empty in the first part has no type there.
    schema = pa.unify_schemas([*schemas, keys], promote_options="permissive")
    layout = {
        "partitioning": ds.partitioning(keys, flavor="hive"),
        "partition_base_dir": str(folder),
    }
    return ds.dataset(parts, schema, **layout), keys.names


def _require_alike(parts: list[Path], schemas: list[pa.Schema]) -> None:
    united = schemas[0]
    for part, schema in zip(parts, schemas, strict=True):
        if differing := sorted({*schema.names} ^ {*united.names}):
            raise ValueError(
                f"It is a folder of Parquet files with different columns: {part} differs from "
                f"{parts[0]} in {quoted(differing)}. Name one file."
            )
        try:
            united = pa.unify_schemas([united, schema], promote_options="permissive")
        except pa.ArrowTypeError as error:
            raise ValueError(f"The part {part} has a column of another type. {error}.") from None


def read_parts(folder: Path) -> tuple[pd.DataFrame, Collection[str]]:
    """Read a Parquet folder. Also name the columns whose cells differ only in leading zeros."""
    dataset, keys = open_parts(folder)
    require_room(parquet_size(dataset.files))
    frame = dataset.to_table().to_pandas()
    spellings = {key: frame[key].dropna().drop_duplicates() for key in keys}
    return frame, [key for key, own in spellings.items() if not own.str.lstrip("0").is_unique]


def read_json(raw: bytes) -> pd.DataFrame:
    """Read records, one to a line or in one list."""
    if not re.match(rb"\s*\[", raw):  # The line breaks stay, so that an error names its line.
        raw = b"[" + re.sub(rb"\}(?=[ \t]*[\r\n]\s*\{)", b"},", raw) + b"]"
    try:
        return pd.DataFrame(json.loads(raw))
    except json.JSONDecodeError as error:
        raise ValueError(f"Line {error.lineno} is not valid JSON: {error.msg}.") from None


def read_stata(file: Path, missing: MissingCodes) -> pd.DataFrame:
    """Read a Stata file. A column with labels for all of its values is read as those labels."""
    frame = pd.read_stata(file, order_categoricals=False)
    # Labels for only some values, such as 99 or the ends of a scale, leave a column numeric.
    partly = [
        name
        for name, cells in frame.select_dtypes("category").items()
        if not all(isinstance(level, str) for level in cells.cat.categories)
    ]
    if partly:
        frame[partly] = pd.read_stata(file, columns=partly, convert_categoricals=False)
    # Codes for no answer are numbers, so they are matched before the labels replace them.
    codes = chosen_codes(missing, list(frame))
    if coded := [name for name in frame.select_dtypes("category") if codes.get(name)]:
        for name, numbers in pd.read_stata(file, columns=coded, convert_categoricals=False).items():
            kept = frame[name].where(without_codes(numbers, codes[str(name)]).notna())
            frame[name] = kept.cat.remove_unused_categories()
    return frame
