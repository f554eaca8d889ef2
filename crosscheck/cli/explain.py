from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from crosscheck._core.errors import UsageError
from crosscheck._core.text import one_line
from crosscheck.cli import shared

_VECTORS = ("--size", "--grid", "--coords")


def join_vectors(arguments: Sequence[str]) -> list[str]:
    """`--grid -3.5 0` as `--grid=-3.5,0`: the parser has no options with a varying number of values."""
    joined: list[str] = []
    for word in arguments:
        if joined and joined[-1].partition("=")[0] in _VECTORS and _is_number(word):
            joined[-1] += ("," if "=" in joined[-1] else "=") + word
        else:
            joined.append(word)
    return joined


def _is_number(word: str) -> bool:
    try:
        float(word.rstrip(","))
    except ValueError:
        return False
    return True


def _vector(name: str, text: str | None, convert: Callable) -> list | None:
    try:
        return None if text is None else [convert(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise UsageError(
            f"--{name} takes one {'whole ' * (convert is int)}number per axis; got {text!r}"
        ) from None


def command(
    image: Annotated[
        str | None,
        typer.Argument(
            metavar="[IMAGE]", help="A picture file, or an array as FILE[:KEY], in place of --size."
        ),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="H W", help="An image whose pixels count up from 1.")
    ] = None,
    grid: Annotated[
        str | None, typer.Option(metavar="X Y", help="A normalized point, for grid_sample.")
    ] = None,
    coords: Annotated[
        str | None, typer.Option(metavar="ROW COL", help="A point in pixels, for sample.")
    ] = None,
    mode: Annotated[
        str | None, typer.Option(metavar="NAME", help="The function's mode. Default: (bi)linear.")
    ] = None,
    padding: Annotated[
        str | None,
        typer.Option("--padding", "--padding-mode", metavar="NAME", help="Its padding. Default: zeros."),
    ] = None,
    align_corners: Annotated[
        bool | None, typer.Option("--align-corners/--no-align-corners", help="With --grid.")
    ] = None,
    fill: Annotated[float | None, typer.Option(help="With --coords: what lies outside under zeros.")] = None,
    dtype: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="float32 or float64. Default: the image's, or else float64."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw it, as PNG, SVG or PDF.")
    ] = None,
) -> None:
    """Work one sample by hand: conversion, folds, neighbours, weights, sum and derivative."""
    import numpy as np

    import crosscheck
    from crosscheck._core.dtypes import is_float
    from crosscheck._files.images import read_picture

    shared.check_outputs(plot, inputs=[image] if image else [])
    normalized, in_pixels = _vector("grid", grid, float), _vector("coords", coords, float)
    point = normalized or in_pixels
    picture = read_picture(image, len(point) if point else None) if image else None
    if picture and point and len(point) != len(picture.size):
        raise UsageError(
            f"{image} has {len(picture.size)} spatial axes, but the point has {len(point)} components"
        )
    pixels = picture.pixels if picture else None
    if dtype not in (None, "float32", "float64"):
        raise UsageError(f"--dtype must be float32 or float64; got {dtype!r}")
    if dtype:
        normalized, in_pixels = (one and list(np.array(one, dtype)) for one in (normalized, in_pixels))
        pixels = pixels.astype(dtype, copy=False) if pixels is not None and is_float(pixels) else pixels
    explanation = crosscheck.explain(
        pixels,
        size=_vector("size", size, int),
        grid=normalized,
        coords=in_pixels,
        mode=mode,
        padding=padding,
        align_corners=align_corners,
        fill=fill,
    )
    if plot:
        explanation.plot(plot)
    if picture:
        typer.echo(shared.printable(one_line(picture.describe_reading())) + "\n")
    typer.echo(str(explanation))
