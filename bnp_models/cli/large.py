"""The command's path for a large table: a fit by blocks, with its labels written block by block."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnp_models.cli.models import Fit
from bnp_models.data.typed_files import PARQUET, start_of
from bnp_models.models.large import fit as blocks
from bnp_models.models.large import labels
from bnp_models.models.large.report import findings
from bnp_models.models.large.result import BlockResult
from bnp_models.models.large.source import ParquetSource, Source
from bnp_models.report.files import Folder, write_netcdf, write_table
from bnp_models.report.findings import Findings
from bnp_models.report.page import Setting
from bnp_models.report.write import setting_of
from bnp_models.results.component import component
from bnp_models.results.progress import progress

MOST_ROWS = 100_000  # A larger table is fitted by blocks.
OPTIONS = {
    "--type": "types",
    "--missing": "missing",
    "--draws": "draws",
    "--tune": "tune",
    "--cap": "max_clusters",
}


def parquet_source(file: Path | None, cores: int | None) -> ParquetSource | None:
    """Return a large Parquet table without reading it. Anything else is left to `read_table`."""
    if file is None or not (file.is_dir() or (file.is_file() and start_of(file) == PARQUET)):
        return None
    try:
        source = ParquetSource(file, cores)
    except (ValueError, OSError):
        return None
    return source if len(source) > MOST_ROWS else None


def is_offered(options: dict[str, Any]) -> bool:
    """Tell whether a fit by blocks has every option that was given."""
    given = {key for key, each in options.items() if each is not None and each is not False}
    return given <= {*OPTIONS, "--cores"}


def prepare(source: Source, options: dict[str, Any], all_columns: list[str]) -> Fit:
    """Return a function of the seed and the output folder, as ``models.prepare`` does."""
    given = {name: options[key] for key, name in OPTIONS.items()}

    def fit(seed: int, folder: Folder) -> tuple[Findings, Setting]:
        idata = blocks.fit(np.random.default_rng(seed), source, **given)
        folder.save("posterior.nc", lambda to: write_netcdf(idata, to))
        part = component(idata).of_kind(BlockResult)
        folder.save("labels.csv", lambda to: _write_labels(part, source, to))
        unused = [name for name in all_columns if name not in part.column_names]
        return findings(part), setting_of(part, None, unused)

    return fit


def _write_labels(part: BlockResult, source: Source, path: Path) -> None:
    judge = labels.judge(part, source)
    with progress("Labelling", len(source)) as bar:
        for at, start in source.calls():
            shares = labels.shares_of(block := source.block(at), start, *judge)
            rows = pd.RangeIndex(start, start + len(block)) if source.lazy else block.index  # type: ignore[union-attr]
            found = pd.DataFrame({"cluster": shares.argmax(1), "certainty": shares.max(1)}, rows)
            write_table(found.rename_axis("row"), path, append=start > 0)
            bar.update(len(block))
