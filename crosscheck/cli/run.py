from typing import Annotated

import typer

from crosscheck.cli import shared
from crosscheck.cli.shared import listed


def command(
    images: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[IMAGE]...", help="Picture files, or arrays as FILE[:KEY]. Default: built-in pictures."
        ),
    ] = None,
    op: Annotated[list[str] | None, typer.Option("--op", metavar="NAME", help="Only this operation.")] = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Only jax, portable, cpu, triton, or an instruction set: cpu/avx2."
        ),
    ] = None,
    device: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only cpu, cuda or cuda:N. Default: all found.")
    ] = None,
    dtype: shared.DtypeOption = None,
    only: shared.OnlyOption = None,
    case: shared.CaseOption = None,
    full: Annotated[
        bool, typer.Option("--full", help="Every combination of the main options, on every backend.")
    ] = False,
    order: Annotated[int, typer.Option(help=shared.ORDER_HELP)] = 1,
    seed: shared.SeedOption = 0,
    search: shared.SearchOption = 0,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, help="Processes. Default: one per core.")
    ] = None,
    json: shared.JsonOption = None,
    report: shared.ReportOption = None,
    quiet: shared.QuietOption = False,
    verbose: shared.VerboseOption = False,
) -> None:
    """Check our own implementations, on every backend and device here."""
    from crosscheck._api.run import run

    shared.check_outputs(json, report, inputs=images or ())
    with shared.progress_bar(quiet) as progress:
        result = run(
            images or (),
            operations=listed(op),
            backends=listed(backend),
            devices=listed(device),
            only=shared.parse_only(only, dtype),
            cases=case or (),
            full=full,
            order=order,
            seed=seed,
            search=search,
            jobs=jobs,
            progress=progress,
        )
    shared.finish(result, json, report, verbose)
