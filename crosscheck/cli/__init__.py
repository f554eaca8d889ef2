"""The `crosscheck` command. It exits 0 when all agree, 1 on a mismatch, and 2 on bad usage or input."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from crosscheck._core.errors import CrashError, SignatureError, UsageError
from crosscheck._core.files import version
from crosscheck._core.process import tune_process
from crosscheck.cli import check, diagnose, explain, export, run
from crosscheck.cli.shared import printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _module in (run, check, diagnose, explain, export):
    app.command(_module.__name__.rpartition(".")[2])(_module.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"crosscheck (gridtruth) {version()}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Check image samplers against a plain oracle: values, gradients and full Jacobians.

    Exits 0 when all agree, 1 on a mismatch, and 2 on bad usage or input.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    tune_process()
    try:
        app(explain.join_vectors(sys.argv[1:] if arguments is None else arguments), prog_name="crosscheck")
    except (UsageError, SignatureError, CrashError) as error:
        print(f"crosscheck: {printable(' '.join(str(error).splitlines()))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, CrashError) else 2)
