"""A worked sample as a picture: the padded image, the point, its fold and its neighbours."""

from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from crosscheck._core.errors import UsageError
from crosscheck._core.files import write_atomically
from crosscheck._engine import oracle

if TYPE_CHECKING:
    from crosscheck._triage.explanation.result import Explanation

_WIDEST = 24  # pixels shown along an axis
_POINT, _TAP, _EDGE = "#d1242f", "#fb8500", "#0969da"


def plot(sample: "Explanation", path: str | PathLike[str]) -> None:
    try:
        from matplotlib.figure import Figure
        from matplotlib.patches import Rectangle
    except ImportError as error:
        raise UsageError("drawing needs matplotlib (pip install matplotlib)") from error
    if len(sample.size) > 2:
        raise UsageError(f"only a sample in 1 or 2 dimensions can be drawn; this one has {len(sample.size)}")
    figure, kind = Figure(layout="constrained"), Path(path).suffix.lower().lstrip(".")
    if kind not in figure.canvas.get_supported_filetypes():
        raise UsageError(
            f"cannot write {path}: its name must end in a picture's suffix, such as .png or .svg"
        )

    def flat(positions: np.ndarray) -> np.ndarray:
        """`(x, y)`, with a single axis drawn as one row."""
        return np.stack([positions[..., -1], positions[..., 0] * (len(sample.size) - 1)], axis=-1)

    low, high, shades = _extended(sample)
    (left, top), (right, bottom) = flat(low) - 0.5, flat(high) + 0.5
    figure.set_size_inches(max(6.5, 0.55 * (right - left)), 0.55 * (bottom - top) + 1.6)
    axes = figure.add_subplot()
    axes.imshow(shades, cmap="gray", extent=(left, right, bottom, top), alpha=0.55)
    width, height = flat(np.array(sample.size) - 1) + 1
    axes.add_patch(Rectangle((-0.5, -0.5), width, height, fill=False, ec=_EDGE, lw=2, label="the image"))
    for tap, (place, weight) in enumerate(zip(flat(sample.places), sample.weights, strict=True)):
        label = "neighbours and weights" if tap == 0 else None
        axes.add_patch(Rectangle(place - 0.5, 1, 1, fill=False, ec=_TAP, lw=1.5, label=label))
        axes.annotate(f"{weight + 0.0:.2g}", place + np.array([0, 0.4]), ha="center", fontsize=7)
    start, end = tuple(flat(sample.pixel)), tuple(flat(sample.position))
    axes.plot(*end, "o", color=_POINT, label="sampled here")
    if start != end:
        axes.plot(*start, "o", color=_POINT, fillstyle="none", label="asked for")
        axes.annotate(
            "",
            end,
            start,
            arrowprops={"arrowstyle": "->", "color": _POINT, "connectionstyle": "arc3,rad=-0.25"},
        )
    result = ", ".join(f"{value:.5g}" for value in sample.result)
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="column", ylabel="row")
    axes.set_title(f"{sample.function}, {sample.mode}, {sample.padding}: {result}")
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    content = BytesIO()
    figure.savefig(content, format=kind, dpi=100)
    write_atomically(path, content.getvalue())


def _extended(sample: "Explanation") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first and last pixel of a window, and the padded image in it: as much as fits around the taps."""
    marks = np.array(
        [*sample.places, np.round(sample.pixel), np.zeros(len(sample.size)), np.array(sample.size) - 1]
    )
    low, high = marks.min(axis=0) - 1, marks.max(axis=0) + 1
    wide, centre = high - low > _WIDEST, np.round(sample.position)
    low, high = np.where(wide, centre - 5, low), np.where(wide, centre + 5, high)
    grid = np.stack(np.meshgrid(*map(np.arange, low, high + 1), indexing="ij"), axis=-1)
    options = {"padding": sample.padding, "fill": sample.options.get("fill", 0.0)}
    return (
        low,
        high,
        np.atleast_2d(oracle.evaluate("sample", image=sample.image.mean(axis=0), coords=grid, **options)[0]),
    )
