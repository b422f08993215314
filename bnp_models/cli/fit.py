"""``bnp-models fit``: a table in; a posterior, labels and a report out."""

import enum
import secrets
from pathlib import Path
from typing import Annotated, Any

import typer

from bnp_models.cli.terminal import console, plain_messages, show


class ModelName(enum.StrEnum):
    """The models that the command can fit."""

    DP_MIXTURE = "dp-mixture"


def fit(
    file: Annotated[
        Path | None, typer.Argument(help="A CSV table. Default: the penguins' measurements.")
    ] = None,
    model: Annotated[ModelName, typer.Option(help="The model to fit.")] = ModelName.DP_MIXTURE,
    columns: Annotated[
        list[str] | None, typer.Option(help="Columns to model, separated by commas. Default: all.")
    ] = None,
    column_type: Annotated[
        list[str] | None,
        typer.Option(
            "--type", help="COLUMN=real, count, binary, categorical or ignore. May be repeated."
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Default: a new one, shown.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Output folder. Default: a new bnp-results folder.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace results.")] = False,
    draws: Annotated[int, typer.Option(min=4, help="Draws kept per chain.")] = 1000,
    tune: Annotated[int, typer.Option(min=0, help="Draws discarded per chain.")] = 1000,
    chains: Annotated[int, typer.Option(min=1, help="Number of chains.")] = 4,
    thin: Annotated[int, typer.Option(min=1, help="Multiplies the work per draw.")] = 1,
    cap: Annotated[
        int | None, typer.Option(min=1, help="Most clusters or features to store.")
    ] = None,
) -> None:
    """Fit a model to a table, and write posterior.nc, labels.csv and report.html."""
    import matplotlib

    matplotlib.use("agg")
    import bnp_models as bnp
    from bnp_models.cli.models import MODELS
    from bnp_models.report import files, page

    seed = secrets.randbelow(10**6) if seed is None else seed
    recipe, source = MODELS[model], "penguins" if file is None else file.name
    with plain_messages() as warnings:
        data, types = _select(_read(file, columns), columns), _parse_types(column_type)
        built = recipe.build(data, types, cap)
        folder = files.prepare_folder(out, overwrite)
        console().print(f"Fitting a {recipe.title} to {source}, with seed {seed}.")
        console().print("The first run compiles the sampler, which takes about half a minute.")
        options: dict[str, Any] = {"draws": draws, "tune": tune, "chains": chains, "thin": thin}
        idata = bnp.sample(built, random_seed=seed, **options)
        files.write_posterior(idata, folder / "posterior.nc")
        findings = recipe.findings(idata)
        findings.warnings = warnings
        files.write_labels(findings.labels, folder / "labels.csv")
        for listing in findings.listings:
            show(listing)
        settings = {"model": model.value, "seed": seed, **options, "bnp-models": bnp.__version__}
        settings["columns"] = recipe.describe_columns(idata)
        html = page.render(findings, f"A {recipe.title} for {source}", settings)
        files.write_whole(folder / "report.html", lambda to: to.write_text(html, "utf-8"))
    console().print(f"\nFound {findings.headline}. Open {folder / 'report.html'}")


def _read(file: Path | None, columns: list[str] | None) -> Any:
    from bnp_models.datasets.bundled import PENGUIN_MEASUREMENTS, penguins
    from bnp_models.inputs.files import read_table

    if file is not None:
        return read_table(file)
    return penguins() if columns else penguins()[PENGUIN_MEASUREMENTS]


def _select(frame: Any, columns: list[str] | None) -> Any:
    from bnp_models.inputs.table import quoted

    # A name that has a comma in it can be given whole, in an option of its own.
    names = [n for item in columns or [] for n in ([item] if item in frame else item.split(","))]
    names = [name if name in frame else name.strip() for name in names]
    if unknown := [name for name in names if name not in frame]:
        raise ValueError(f"No column {quoted(unknown)}. The columns are {quoted(list(frame))}.")
    return frame[names] if names else frame


def _parse_types(items: list[str] | None) -> dict[str, str]:
    for item in items or []:
        if "=" not in item:
            raise ValueError(f"--type takes COLUMN=TYPE, got {item!r}.")
    return dict(item.rsplit("=", 1) for item in items or [])
