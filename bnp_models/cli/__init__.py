"""The ``bnp-models`` command. It imports the library only once the arguments are parsed."""

import typer

from bnp_models.cli.compile import compile_kernels
from bnp_models.cli.fit import fit
from bnp_models.cli.limit import limit

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(fit)
app.command()(limit)
app.command("compile")(compile_kernels)


@app.callback()
def _main() -> None:
    """Bayesian nonparametric models from the command line."""
