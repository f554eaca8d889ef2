from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from crosscheck._core.errors import UsageError
from crosscheck._core.files import write_atomically
from crosscheck.cli import shared

_FUNCTION, _ARRAYS = "For a function", "For saved arrays: .npy, .npz, .pt, safetensors, or pictures"


def _option(flag: str, metavar: str, text: str, panel: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)


def command(
    target: Annotated[
        str | None,
        typer.Argument(metavar="[TARGET]", help="FILE.py:NAME or MODULE:NAME of fn(image, coords)."),
    ] = None,
    framework: Annotated[str | None, _option("--framework", "NAME", shared.FRAMEWORK_HELP, _FUNCTION)] = None,
    kind: Annotated[
        str | None,
        _option(
            "--kind",
            "KIND",
            "points, flow, or resize for fn(image, size). By default, points or flow.",
            _FUNCTION,
        ),
    ] = None,
    ndim: Annotated[
        int | None, _option("--ndim", "N", "2 or 3. By default, the first that it takes.", _FUNCTION)
    ] = None,
    device: Annotated[str, _option("--device", "NAME", "Where it runs.", _FUNCTION)] = "cpu",
    seed: Annotated[int, _option("--seed", "N", "Seed of the pixels and points.", _FUNCTION)] = 0,
    image: Annotated[str | None, _option("--image", "FILE[:KEY]", "What was sampled.", _ARRAYS)] = None,
    coords: Annotated[
        str | None, _option("--coords", "FILE[:KEY]", "The grid, points or flow.", _ARRAYS)
    ] = None,
    outputs: Annotated[
        list[str] | None,
        _option("--output", "FILE[:KEY]", "A result. Give two to see why they differ.", _ARRAYS),
    ] = None,
    report: Annotated[Path | None, _option("--report", "FILE", "Also write an HTML page.", _ARRAYS)] = None,
    json: shared.JsonOption = None,
) -> None:
    """Find out which convention a function or a saved output follows, and why two outputs differ.

    Exits 1 if none fits, on a known mistake, or if outputs differ by more than rounding.
    """
    import crosscheck

    files = {"--image": image, "--coords": coords, "--output": outputs}
    if target is None:
        if not (image and coords and outputs):
            missing = ", ".join(flag for flag, value in files.items() if not value)
            raise UsageError(
                f"give a function as TARGET, or --image, --coords and --output; missing: {missing}"
            )
        _refuse(
            {
                "--framework": framework,
                "--kind": kind,
                "--ndim": ndim,
                "--device": device != "cpu",
                "--seed": seed,
            },
            "saved arrays",
        )
        _of_arrays([image, coords, *outputs], json, report)
    _refuse({**files, "--report": report}, "a function")
    if framework is None:
        raise UsageError(f"a function needs --framework. {shared.FRAMEWORK_HELP}")
    shared.check_outputs(json, inputs=[target.rpartition(":")[0]])
    diagnosis = crosscheck.diagnose(
        crosscheck.load(target), framework=framework, device=device, seed=seed, kind=kind, ndim=ndim
    )
    typer.echo(shared.printable(str(diagnosis)))
    if json:
        write_atomically(json, diagnosis.to_json().encode())
    sound = all(state in ("right", "zero") for state in diagnosis.gradients.values())
    raise typer.Exit(0 if diagnosis.matches and sound else 1)


def _refuse(options: dict[str, Any], subject: str) -> None:
    if given := [flag for flag, value in options.items() if value]:
        raise UsageError(f"{', '.join(given)} cannot be used in diagnosing {subject}")


def _of_arrays(files: list[str], json: Path | None, page: Path | None) -> NoReturn:
    import crosscheck
    from crosscheck._files.source import split_key

    shared.check_outputs(json, page, inputs=[split_key(file)[0] for file in files])
    found = crosscheck.diagnose_arrays(*files)
    typer.echo(shared.printable(str(found)))
    if json:
        found.to_json(json)
    if page:
        found.to_html(page)
    raise typer.Exit(0 if found.passed else 1)
