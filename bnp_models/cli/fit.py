"""``bnp-models fit``: a table in; a posterior, labels and a report out."""

import enum
import math
import os
import secrets
import shlex
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bnp_models.cli.choices import CHOICES
from bnp_models.cli.terminal import plain_messages, say, show, telling_what_is_saved

if TYPE_CHECKING:
    import pandas as pd

OUTPUTS = ("posterior.nc", "components.csv", "labels.csv", "report.html")
IN_TERMINAL = ("Components", "Fit")  # Beside the tables of what was found.
ModelName = enum.StrEnum("ModelName", {name: name for name in sorted(CHOICES)})  # type: ignore[misc]
DEFAULT = ModelName("dp-mixture")


def fit(
    context: typer.Context,
    file: Annotated[
        Path | None,
        typer.Argument(
            help="CSV, TSV, Excel, Parquet, JSON Lines or Stata. Default: bundled data."
        ),
    ] = None,
    model: Annotated[ModelName, typer.Option(help="The model to fit.")] = DEFAULT,
    columns: Annotated[
        list[str] | None, typer.Option(help="Columns to model, separated by commas. Default: all.")
    ] = None,
    column_type: Annotated[
        list[str] | None,
        typer.Option(
            "--type",
            help="COLUMN=real, positive, proportion, count, ordinal, binary, categorical or "
            "ignore. May be repeated.",
        ),
    ] = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(
            help="Codes for no answer, such as 99,-9 or COLUMN=99, or none. May be repeated. "
            "Default: codes that stand apart from their column."
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Default: a new one, shown.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Output folder. Default: a new bnp-results folder.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace results.")] = False,
    draws: Annotated[int | None, typer.Option(min=4, help="Kept per chain. Default: 1000.")] = None,
    tune: Annotated[
        int | None, typer.Option(min=0, help="Discarded first. Default: 1000 or fewer.")
    ] = None,
    chains: Annotated[int | None, typer.Option(min=1, help="Default: 4.")] = None,
    cores: Annotated[
        int | None, typer.Option(min=1, help="Chains or threads at once. Default: all cores.")
    ] = None,
    thin: Annotated[int | None, typer.Option(min=1, help="Multiplies the work per draw.")] = None,
    penalty: Annotated[
        float | None, typer.Option(help="dp-means, bp-means: the price of a component.")
    ] = None,
    components: Annotated[
        int | None, typer.Option(min=1, help="dp-means, bp-means: how many to find.")
    ] = None,
    cap: Annotated[
        int | None, typer.Option(min=1, help="Most clusters or features to store.")
    ] = None,
    standardize: Annotated[
        bool, typer.Option("--standardize", help="Put numeric columns on one scale.")
    ] = False,
    intercept: Annotated[
        bool, typer.Option("--intercept", help="ibp: give each column a mean.")
    ] = False,
    factors: Annotated[
        int | None,
        typer.Option(min=0, help="Mixtures, ibp, sparse-crp: most factors. Default: as needed."),
    ] = None,
    covariates: Annotated[
        list[str] | None,
        typer.Option(help="Mixtures, ibp, sparse-crp: columns of known predictors, with commas."),
    ] = None,
    noise_per_column: Annotated[
        bool, typer.Option("--noise-per-column", help="ibp, sparse-crp: a noise for each column.")
    ] = False,
    groups: Annotated[
        str | None, typer.Option(help="hdp-mixture, hard-hdp: the column of groups.")
    ] = None,
    sequences: Annotated[
        str | None, typer.Option(help="hdp-hmm: the column that says each row's sequence.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="hdp-hmm: the column of times. Default: detected.")
    ] = None,
    lags: Annotated[
        int | None, typer.Option(min=0, help="hdp-hmm: earlier rows to regress on. Default: 0.")
    ] = None,
    frequencies: Annotated[
        str | None, typer.Option(help="Mixtures: the column of how often each row was seen.")
    ] = None,
    outcome: Annotated[
        str | None, typer.Option(help="Mixtures: a numeric column to predict from the others.")
    ] = None,
    directed: Annotated[
        bool, typer.Option("--directed", help="network: edges go from the first column.")
    ] = False,
    sociability_sd: Annotated[
        float | None,
        typer.Option(help="network: how much nodes differ in degree. Default: learned."),
    ] = None,
    image_shape: Annotated[
        str | None, typer.Option(help="Feature models: rows are pictures, such as 6x6 or 18x24x3.")
    ] = None,
    header: Annotated[bool, typer.Option(help="Whether the first line names the columns.")] = True,
    separator: Annotated[str | None, typer.Option(help="Between cells. Default: detected.")] = None,
    decimal: Annotated[
        str | None, typer.Option(help="A point or a comma. Default: detected.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Such as cp1250. Default: detected.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Which sheet of a workbook.")] = None,
    skip_lines: Annotated[int, typer.Option(min=0, help="Lines to ignore at the top.")] = 0,
) -> None:
    """Fit a model to a table, and write labels.csv, report.html and the result itself."""
    import matplotlib
    import pandas as pd

    matplotlib.use("agg")
    from bnp_models.cli import large
    from bnp_models.cli.models import prepare
    from bnp_models.datasets.bundled import PENGUIN_MEASUREMENTS
    from bnp_models.report import files, page

    seed = secrets.randbelow(10**6) if seed is None else seed
    choice = CHOICES[model]
    edges = bool(choice.record and choice.record.reads_edges)
    bundled = "Les Miserables" if edges else "penguins"
    title = f"{choice.title} to {bundled if file is None else file.name}"
    with plain_messages() as warnings:
        reading: dict[str, Any] = {"header": header, "separator": separator, "decimal": decimal}
        reading |= {"encoding": encoding, "sheet": sheet}
        types = _parse_types(column_type)
        codes = [name for name, kind in types.items() if kind == "categorical"]
        reading |= {"text": edges or [*codes, *filter(None, (groups, sequences))]}
        absent = _parse_missing(missing)
        reading |= {"skip_lines": skip_lines, "missing": absent.get(None)}
        lazy = large.parquet_source(file, cores) if model == DEFAULT else None
        whole = pd.DataFrame(columns=lazy.names) if lazy else _read(file, edges, **reading)
        usual = PENGUIN_MEASUREMENTS if file is None and not edges else list(whole)
        predictors = _names(whole, covariates)
        known = predictors + _names(
            whole, list(filter(None, (groups, sequences, time, frequencies)))
        )
        modelled = [name for name in _names(whole, columns) or usual if name not in known]
        data = whole[modelled + known]
        for name in set(codes) & {groups or "", sequences or ""}:  # They are not modelled.
            del types[name]
        options = {
            "--type": types or None,
            "--missing": _by_column(absent, whole, modelled + known) if absent else None,
            "--draws": draws,
            "--tune": tune,
            "--chains": chains,
            "--cores": cores,
            "--thin": thin,
            "--cap": cap,
            # The penguins mix grams with millimetres.
            "--standardize": standardize or (file is None and "--standardize" in choice.options),
            "--intercept": intercept,
            "--factors": factors,
            "--covariates": predictors or None,
            "--groups": groups,
            "--sequences": sequences,
            "--time": time,
            "--lags": lags,
            "--frequencies": frequencies,
            "--outcome": outcome,
            "--noise-per-column": noise_per_column,
            "--directed": directed,
            "--sociability-sd": sociability_sd,
            "--image-shape": _parse_shape(image_shape, len(modelled)),
            "--penalty": penalty,
            "--components": components,
        }
        by_blocks = (
            model == DEFAULT and (lazy or len(data) > large.MOST_ROWS) and large.is_offered(options)
        )
        if by_blocks:
            source = lazy.select(list(data)) if lazy else large.Source(data, cores)
            run = large.prepare(source, options, list(whole))
        else:
            data = _read(file, edges, **reading)[list(data)] if lazy else data
            run = prepare(model, data, options, list(whole))
        folder = files.Folder(out, overwrite, OUTPUTS)
        if file is not None and folder.would_replace(file):
            raise ValueError(f"--overwrite would replace the input, {file}. Pass another --out.")
        say(f"Fitting {title}, with seed {seed}.")
        if by_blocks:
            say(f"It has {len(source):,} rows, so it is sampled by blocks.")
        say("A model's first run compiles it, which takes up to a minute.")
        with telling_what_is_saved(folder):
            findings, setting = run(seed, folder)
            if not by_blocks:
                labels = findings.labels.rename_axis("row")
                folder.save("labels.csv", lambda to: files.write_table(labels, to))
            setting = setting._replace(command=_command(context, seed))
            html = page.render(findings, f"Fit of {title}", setting, warnings)
            folder.save("report.html", lambda to: to.write_text(html, "utf-8"))
    for listing in findings.sections[0].listings:
        show(listing)
    for section in findings.sections[1:]:
        for listing in (each for each in section.listings if each.title in IN_TERMINAL):
            show(listing)
    for section in findings.sections:
        say()
        say(section.question, style="bold")
        say(section.answer, soft_wrap=False)
    say()
    say(f"Found {findings.headline}. Open {folder.path / 'report.html'}")
    raise typer.Exit(folder.diverted)


def _command(context: typer.Context, seed: int) -> str:
    """Return the command that repeats this run into a new folder, quoted for this system."""
    words, given = ["bnp-models", "fit"], context.params | {"seed": seed}
    for option in context.command.params:
        value = given[str(option.name)]
        if option.name in ("out", "overwrite") or value is None or value == option.default:
            continue
        if isinstance(value, bool):
            words.append((option.opts if value else option.secondary_opts)[0])
        elif option.name == "file":
            words.append(f"./{value}" if str(value).startswith("-") else str(value))
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [option.opts[0], str(each)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _read(file: Path | None, edges: bool, **reading: Any) -> "pd.DataFrame":
    from bnp_models.data.files import read_table
    from bnp_models.datasets.bundled import les_miserables, penguins

    if file is not None:
        return read_table(file, **reading).rename(columns=str)
    return les_miserables() if edges else penguins()


def _names(frame: "pd.DataFrame", columns: list[str] | None) -> list[str]:
    from bnp_models.data.table import quoted

    # A name that has a comma in it can be given whole, in an option of its own.
    names = [n for item in columns or [] for n in ([item] if item in frame else item.split(","))]
    names = [name if name in frame else name.strip() for name in names]
    if unknown := [name for name in names if name not in frame]:
        raise ValueError(f"No column {quoted(unknown)}. The columns are {quoted(list(frame))}.")
    return names


def _parse_types(items: list[str] | None) -> dict[str, str]:
    for item in items or []:
        if "=" not in item:
            raise ValueError(f"--type takes COLUMN=TYPE, got {item!r}.")
    return dict(item.rsplit("=", 1) for item in items or [])


def _parse_missing(items: list[str] | None) -> dict[str | None, list[str]]:
    """Return the codes by column. Those for every column are under None."""
    found: dict[str | None, list[str]] = {}
    for name, _, codes in (item.rpartition("=") for item in items or []):
        found.setdefault(name or None, []).extend([] if codes in ("", "none") else codes.split(","))
    return found


def _by_column(
    absent: dict[str | None, list[str]], whole: "pd.DataFrame", used: list[str]
) -> dict[str, list[str]]:
    _names(whole, [name for name in absent if name is not None])
    spoken_of = [name for name in used if name in absent or None in absent]
    return {name: absent.get(None, []) + absent.get(name, []) for name in spoken_of}


def _parse_shape(text: str | None, n_columns: int) -> tuple[int, ...] | None:
    if text is None:
        return None
    shape = tuple(int(part) if part.isdecimal() else 0 for part in text.lower().split("x"))
    if math.prod(shape) != n_columns or len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise ValueError(
            f"--image-shape {text} does not fit {n_columns} columns. Give HxW or HxWx3."
        )
    return shape
