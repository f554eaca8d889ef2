from typing import Annotated

import typer

from crosscheck._core.files import write_atomically
from crosscheck.cli import shared


def command(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="FILE.py:NAME or MODULE:NAME of fn(image, coords).")
    ],
    framework: Annotated[str, typer.Option(metavar="NAME", help=shared.FRAMEWORK_HELP)],
    kind: Annotated[
        str, typer.Option("--kind", metavar="KIND", help="points, or resize for fn(image, size).")
    ] = "points",
    device: shared.DeviceOption = "cpu",
    seed: shared.SeedOption = 0,
    json: shared.JsonOption = None,
) -> None:
    """Find out which convention a sampler or resizer follows. Exits 1 if none fits, or on a known mistake."""
    import crosscheck

    shared.check_outputs(json, inputs=[target.rpartition(":")[0]])
    diagnosis = crosscheck.diagnose(
        crosscheck.load(target), framework=framework, device=device, seed=seed, kind=kind
    )
    typer.echo(shared.printable(str(diagnosis)))
    if json:
        write_atomically(json, diagnosis.to_json().encode())
    sound = all(state in ("right", "zero") for state in diagnosis.gradients.values())
    raise typer.Exit(0 if diagnosis.matches and sound else 1)
