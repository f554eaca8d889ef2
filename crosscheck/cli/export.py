from pathlib import Path
from typing import Annotated

import typer

from crosscheck.cli import shared


def command(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Where to write: NAME.json, NAME.npz or both; or with --onnx a folder."
        ),
    ],
    like: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help=f"{shared.LIKE_HELP} Default: grid_sample, and with --onnx affine_grid too."
        ),
    ] = None,
    onnx: Annotated[
        bool, typer.Option("--onnx", help="Write ONNX node tests, a folder for each case.")
    ] = False,
    level: shared.LevelOption = "core",
    dtype: shared.DtypeOption = None,
    only: shared.OnlyOption = None,
    order: Annotated[int, typer.Option(help="0: outputs. 1: also gradients and Jacobians.")] = 1,
    channels_last: shared.ChannelsLastOption = False,
    seed: shared.SeedOption = 0,
    kinks: shared.KinksOption = "exact",
    search: shared.SearchOption = 0,
    quiet: shared.QuietOption = False,
) -> None:
    """Write the cases and their right answers, for a port in any language."""
    import crosscheck

    like = like or (None if onnx else "grid_sample")
    with shared.progress_bar(quiet) as progress:
        count = crosscheck.export(
            *files,
            like=like,
            level=level,
            only=shared.parse_only(only, dtype),
            order=order,
            channels_last=channels_last,
            seed=seed,
            onnx=onnx,
            kinks=kinks,
            search=search,
            progress=progress,
        )
    what = "ONNX node tests" if onnx else f"cases of {like}"
    typer.echo(shared.printable(f"Wrote {count} {what} to {' and '.join(map(str, files))}"))
