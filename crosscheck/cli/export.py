from pathlib import Path
from typing import Annotated

import typer

from crosscheck.cli import shared


def command(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Where to write: NAME.json, NAME.npz or both.")
    ],
    like: Annotated[str, typer.Option(metavar="NAME", help=shared.LIKE_HELP)] = "grid_sample",
    level: shared.LevelOption = "core",
    dtype: shared.DtypeOption = None,
    only: shared.OnlyOption = None,
    order: Annotated[int, typer.Option(help="0: outputs. 1: also gradients and Jacobians.")] = 1,
    channels_last: shared.ChannelsLastOption = False,
    seed: shared.SeedOption = 0,
    quiet: shared.QuietOption = False,
) -> None:
    """Write the cases and their right answers, for a port in any language."""
    import crosscheck

    with shared.progress_bar(quiet) as progress:
        count = crosscheck.export(
            *files,
            like=like,
            level=level,
            only=shared.parse_only(only, dtype),
            order=order,
            channels_last=channels_last,
            seed=seed,
            progress=progress,
        )
    typer.echo(shared.printable(f"Wrote {count} cases of {like} to {' and '.join(map(str, files))}"))
