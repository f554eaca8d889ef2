from pathlib import Path
from typing import Annotated

import typer

from crosscheck._core.errors import UsageError
from crosscheck.cli import shared


def command(
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET", help="FILE.py:NAME, MODULE:NAME, or with --cases a file of results."
        ),
    ],
    like: Annotated[str | None, typer.Option(metavar="NAME", help=shared.LIKE_HELP)] = None,
    framework: Annotated[str | None, typer.Option(metavar="NAME", help=shared.FRAMEWORK_HELP)] = None,
    level: shared.LevelOption = "core",
    device: shared.DeviceOption = "cpu",
    dtype: shared.DtypeOption = None,
    only: shared.OnlyOption = None,
    wrt: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Differentiate only with respect to this argument."),
    ] = None,
    order: Annotated[
        int | None, typer.Option(help=f"{shared.ORDER_HELP} Default: 1, or 2 if strict.")
    ] = None,
    rtol: Annotated[float | None, typer.Option(help="Relative limit, in place of the derived one.")] = None,
    atol: Annotated[float | None, typer.Option(help="Absolute limit, in place of the derived one.")] = None,
    channels_last: shared.ChannelsLastOption = False,
    case: shared.CaseOption = None,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The export that TARGET holds results for.")
    ] = None,
    seed: shared.SeedOption = 0,
    kinks: shared.KinksOption = "exact",
    backward: Annotated[
        str | None,
        typer.Option(metavar="TARGET", help="A hand-written backward(cotangent, *arrays, **options)."),
    ] = None,
    search: shared.SearchOption = 0,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For one call; inf for no limit. Default: 120.")
    ] = None,
    no_isolate: Annotated[
        bool, typer.Option("--no-isolate", help="Call the function in this process, as for a debugger.")
    ] = False,
    json: shared.JsonOption = None,
    report: shared.ReportOption = None,
    quiet: shared.QuietOption = False,
    verbose: shared.VerboseOption = False,
) -> None:
    """Check your own function, or a file of its results."""
    import crosscheck
    from crosscheck._engine.user_function import TIMEOUT

    shared.check_outputs(
        json,
        report,
        inputs=[
            target,
            target.rpartition(":")[0],
            (backward or "").rpartition(":")[0],
            *([cases] if cases else []),
        ],
    )
    if cases is None and target.lower().endswith((".json", ".npz")):
        raise UsageError(f"to judge the results in {target}, name the exported file with --cases")
    if cases is not None and any(
        [
            only,
            dtype,
            wrt,
            case,
            order is not None,
            channels_last,
            seed,
            level != "core",
            kinks != "exact",
            backward,
            search,
        ]
    ):
        raise UsageError("with --cases, the exported file fixes what is checked; choose that when you export")
    with shared.progress_bar(quiet) as progress:
        if cases is not None:
            result = crosscheck.check_results(target, cases, rtol=rtol, atol=atol, progress=progress)
        elif like is None or framework is None:
            raise UsageError("check needs --like and --framework, as in --like grid_sample --framework jax")
        else:
            result = crosscheck.check(
                target,
                like=like,
                framework=framework,
                level=level,
                only=shared.parse_only(only, dtype),
                device=device,
                wrt=[int(name) if name.isdecimal() else name for name in shared.listed(wrt)] or None,
                order=order,
                rtol=rtol,
                atol=atol,
                channels_last=channels_last,
                seed=seed,
                cases=case or (),
                kinks=kinks,
                backward=backward,
                search=search,
                timeout=TIMEOUT if timeout is None else timeout,
                isolate=not no_isolate,
                progress=progress,
            )
    shared.finish(result, json, report, verbose)
