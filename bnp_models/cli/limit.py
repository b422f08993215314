"""``bnp-models limit``: confirm the sparse-CRP count's law and limit."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bnp_models.cli.terminal import Stopped, console, plain_messages, show, telling_what_is_saved


def limit(
    n: Annotated[int, typer.Option(help="The number of customers.")] = 100,
    gamma: Annotated[float, typer.Option(help="The sparsity parameter.")] = 5.0,
    discount: Annotated[float, typer.Option(help="In [0, 1).")] = 0.4,
    sizes: Annotated[
        str, typer.Option("--M", "--m", help="Numbers of restaurants, separated by commas.")
    ] = "10,100,1000,10000",
    draws: Annotated[int, typer.Option(help="Counts simulated per route and M.")] = 1000,
    seed: Annotated[int | None, typer.Option(min=0, help="Default: a new one.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for limit.nc and limit.png. Default: none.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace results.")] = False,
) -> None:
    """Check that the number of non-degenerate restaurants tends to gamma * H_d(N - 1).

    The exit status is 0 if that is confirmed, 3 if it is rejected, and 4 if draws are too few.
    """
    import matplotlib

    matplotlib.use("agg")
    import bnp_models as bnp
    from bnp_models.report import files, page
    from bnp_models.report.findings import Listing, Picture

    with plain_messages(on_ctrl_c=Stopped):
        try:
            numbers = [float(size) for size in sizes.split(",")]
        except ValueError:
            raise ValueError(f"--M takes numbers separated by commas, got {sizes!r}.") from None
        folder = out and files.Folder(out, overwrite, ("limit.nc", "limit.png"))
        with console(stderr=True).status("Simulating"):
            result = bnp.check_sparse_crp_limit(
                n, gamma, discount, numbers, draws=draws, random_seed=seed
            )
        shown = ["mean", "mcse", "exact_mean", "ess", "r_hat", "verdict"]
        table = result[shown].to_dataframe(["route", "M"]).dropna(subset="mean").round({"ess": 0})
        table.index = [f"{route} M={M:g}" for route, M in table.index]
        explanation = f"N = {n}, gamma = {gamma:g}, d = {discount:g}."
        table = table.rename(columns={"exact_mean": "exact"}).round({"mcse": 3, "r_hat": 3})
        if folder:
            with telling_what_is_saved(folder):
                folder.save("limit.nc", lambda to: files.write_netcdf(result, to))
                for _, png in page.drawn([Picture("", lambda: bnp.plots.limit(result))]):
                    folder.save("limit.png", partial(Path.write_bytes, data=png))
    show(Listing("Non-degenerate restaurants", explanation, table))
    verdict = result.attrs["verdict"]
    console().print(f"\n{verdict.capitalize()}. {result.attrs['message']}", soft_wrap=False)
    raise typer.Exit({"confirmed": 0, "rejected": 3, "undecided": 4}[verdict])
