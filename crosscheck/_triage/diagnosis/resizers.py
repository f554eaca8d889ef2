"""Names a resizer's rule. Resizing an identity matrix along its rows gives the rule's own matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.errors import CrashError, HangError, UsageError, summarize
from crosscheck._core.loading import name_of
from crosscheck._frameworks.base import Adapter
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._triage.diagnosis import layouts
from crosscheck._triage.diagnosis.attempts import WrongResult, first_working
from gridtruth import resizing
from gridtruth.options import SPLINES
from gridtruth.resizing import Rule

Shape = tuple[int, ...]

# Lengths before and after. Each tie among these is exact in floats, so no library's rounding decides it.
_PAIRS = ((9, 16), (5, 32), (29, 16), (41, 8), (8, 4), (4, 8), (5, 9))
# Fresh shapes that mix shrinking with enlarging. Odd, coprime lengths have no ties at half pixels.
_TRIALS = (
    ((23, 17, 5), (9, 39, 7)),
    ((13, 31, 7), (37, 11, 3)),
    ((31, 47, 9), (13, 19, 5)),
    ((7, 9, 3), (19, 25, 11)),
)
_INEXACT_TIES = ((14, 46), (2, 47), (26, 22), (2, 41), (2, 7), (2, 98), (14, 23), (6, 21), (14, 25))
_TOLERANCE = 2e-5  # Float32 positions of up to 47 are off by a few millionths.
_CHANNELS = 3
_FIRST = ((11, 7, 5), (6, 13, 4))  # The sizes with which the layout is found.
_DEFAULTS = {
    "mode": "linear",
    "align": "half_pixel",
    "padding": "border",
    "antialias": False,
    "rounding": "half_up",
}
# What `interpolate` imitates, beyond the rule of `resize`.
_TORCH_RULES = {
    Rule("mean", "half_pixel", ("border",)): (
        "It takes the plain mean of every pixel touched",
        'mode="area"',
    ),
    **{
        Rule(mode, "torch_corners", ("renormalize",), antialias=True): (
            "It has half-pixel positions with the step (n - 1) / (m - 1), so the corners do not align",
            f'mode="{name}", align_corners=True, antialias=True',
        )
        for mode, name in (("linear", "bilinear"), ("catmull_rom", "bicubic"))
    },
}


@dataclass(frozen=True)
class Resizer:
    """A function, called as one of a single plane and its new size."""

    function: Callable
    adapter: Adapter
    ndim: int
    layout: layouts.Layout
    reverses_size: bool
    dtype: str

    @property
    def channels_last(self) -> bool:
        return self.layout.channels == -1

    @property
    def image_layout(self) -> str:
        return self.layout.name("C", "DHW"[-self.ndim :])

    def __str__(self) -> str:
        image, size = self.arranged(np.empty(_FIRST[0][: self.ndim])), _FIRST[1][: self.ndim]
        size = size[::-1] if self.reverses_size else size
        return f"a {self.dtype} image {self.image_layout} = {image.shape} and {size}"

    def arranged(self, plane: np.ndarray) -> np.ndarray:
        return self.layout.arrange(np.stack([plane] * _CHANNELS))

    def __call__(self, plane: np.ndarray, size: Shape) -> np.ndarray:
        image = np.ascontiguousarray(self.arranged(plane), self.dtype)
        results = self.adapter.run(
            self.function, Call({"image": image, "size": size[:: -1 if self.reverses_size else 1]})
        )
        shapes, expected = [result.shape for result in results], self.arranged(np.empty(size)).shape
        if shapes != [expected]:
            raise WrongResult(
                f"it returns the wrong shape: {', '.join(map(str, shapes)) or 'no array'}, not {expected}"
            )
        result = results[0].astype(np.float64).reshape(-1, *size, _CHANNELS if self.channels_last else 1)
        return np.nan_to_num(result[0, ..., 0], nan=1e9, posinf=1e9, neginf=-1e9)

    def matrix(self, n: int, m: int) -> np.ndarray:
        depth = (2,) * (self.ndim - 2)
        identity = np.eye(n)[:, :, None].repeat(2, 2) if depth else np.eye(n)
        return self(identity, (m, n, *depth)).reshape(m, n, -1)[..., 0]


def find_resizer(function: Callable, adapter: Adapter, only: int | None) -> Resizer:
    ways = product(("float32", "float64"), (2, 3), layouts.IMAGES, (False, True))
    return first_working(
        (
            Resizer(function, adapter, ndim, layout, reverses, dtype)
            for dtype, ndim, layout, reverses in ways
            if only in (None, ndim)
        ),
        lambda resizer: resizer(np.zeros(_FIRST[0][: resizer.ndim]), _FIRST[1][: resizer.ndim]),
        f"{name_of(function)} must be fn(image, size), but takes no usual layout of a floating image.",
    )


@lru_cache(maxsize=4096)
def _matrix(rule: Rule, n: int, m: int) -> np.ndarray:
    """The oracle's matrix, dense. No program is compiled for it."""
    from ref_jax import splines
    from ref_jax.bands import band

    def dense(rule: Rule, n: int, m: int, margin: int) -> np.ndarray:
        pixels, weights = band(rule, 0, (n,), (m,), margin)
        matrix = np.zeros((m, n + 2 * margin))
        np.add.at(matrix, (np.arange(m)[:, None], pixels), weights)
        return matrix

    (margin,), (padding,) = splines.margins(rule.mode, rule.padding, prefilter=True), rule.padding
    if rule.mode not in SPLINES:
        return dense(rule, n, m, 0)
    # The prefilter undoes sampling the spline at whole positions.
    grown = np.pad(np.eye(n), ((margin, margin), (0, 0)), "constant" if padding == "zeros" else "edge")
    at_pixels = dense(Rule(rule.mode, "asymmetric", (splines.boundary(padding),)), len(grown), len(grown), 0)
    return dense(rule, n, m, margin) @ np.linalg.solve(at_pixels, grown)


def _candidates() -> Iterator[Rule]:
    """Where several give the same matrices, the plainest comes first."""
    for antialias, padding, align, mode in product(
        (False, True), resizing.PADDINGS, resizing.ALIGNS, resizing.MODES
    ):
        if (antialias and mode in ("nearest", "area", *SPLINES)) or (
            mode in SPLINES and padding == "renormalize"
        ):
            continue
        for rounding in resizing.ROUNDINGS if mode == "nearest" else ("half_up",):
            yield Rule(mode, align, (padding,), antialias, rounding)


def _resized(rule: Rule, plane: np.ndarray, size: Shape) -> np.ndarray:
    for m in size:
        plane = np.tensordot(plane, _matrix(rule, len(plane), m), (0, 1))
    return plane


def diagnose_resizer(function: Callable, adapter: Adapter, seed: int, ndim: int | None) -> Diagnosis:
    rng, resizer = np.random.default_rng(seed), find_resizer(function, adapter, ndim)
    ndim = resizer.ndim
    try:
        seen = {pair: resizer.matrix(*pair) for pair in _PAIRS}
        planes = [(rng.random(lengths[:ndim]), size[:ndim]) for lengths, size in _TRIALS]
        trials = [(plane, size, resizer(plane, size)) for plane, size in planes]
    except (CrashError, HangError):
        raise
    except Exception as refusal:
        raise UsageError(
            f"{name_of(function)} must both shrink and enlarge, to any size: {summarize(refusal)}"
        ) from refusal

    def misfit(rule: Rule) -> float:
        return float(
            np.sqrt(sum(np.square(matrix - _matrix(rule, *pair)).sum() for pair, matrix in seen.items()))
        )

    def errors(rule: Rule) -> list[float]:
        return [float(np.abs(result - _resized(rule, plane, size)).max()) for plane, size, result in trials]

    misfits = {rule: misfit(rule) for rule in _candidates()}
    least = min(misfits.values())
    rule = next(rule for rule, found in misfits.items() if found <= least + _TOLERANCE)
    gaps = {pair: np.abs(matrix - _matrix(rule, *pair)) for pair, matrix in seen.items()}
    error = max(*errors(rule), *(float(gap.max()) for gap in gaps.values()))
    options: dict[str, Any] = {name: getattr(rule, name) for name in _DEFAULTS} | {"padding": rule.padding[0]}
    options |= {"channels_last": True} if resizer.channels_last else {}
    given = [
        f"{name}={value!r}".replace("'", '"')
        for name, value in options.items()
        if value != _DEFAULTS.get(name)
    ]
    order = "size[::-1]" if resizer.reverses_size else "size"
    diagnosis = Diagnosis(
        mode=rule.mode,
        padding=rule.padding[0],
        fill=0.0,
        indexing="xy" if resizer.reverses_size else "ij",
        units="pixel",
        align_corners=None,
        matches=error <= _TOLERANCE,
        image_layout=resizer.image_layout,
        equivalent=f"resize(image, {', '.join([order, *given])})",
        error=error,
        device=adapter.device,
        kind="resize",
        ndim=ndim,
        options=options,
    )
    if diagnosis.matches:
        return diagnosis.noting(_inexact_tie(resizer, rule) if rule.mode == "nearest" else "")
    for other, (words, keywords) in _TORCH_RULES.items():
        if max(errors(other)) <= _TOLERANCE:
            return diagnosis.noting(
                f"{words}, as PyTorch does. interpolate(image, size, {keywords}) reproduces that."
            )
    plane, size, _ = trials[int(np.argmax(errors(rule)))]
    return replace(diagnosis, notes=list(_departures(seen, gaps, error, f"from {plane.shape} to {size}")))


def _inexact_tie(resizer: Resizer, rule: Rule) -> str:
    for n, m in _INEXACT_TIES:
        theirs, ours = resizer.matrix(n, m).argmax(1), _matrix(rule, n, m).argmax(1)
        for index in np.flatnonzero(theirs != ours):
            return (
                f"It leaves ties to float rounding: from {n} pixels to {m}, result pixel {index} is pixel "
                f"{theirs[index]}, and in exact arithmetic {ours[index]}."
            )
    return ""


def _departures(
    seen: dict[tuple[int, int], np.ndarray],
    gaps: dict[tuple[int, int], np.ndarray],
    error: float,
    worst_trial: str,
) -> Iterator[str]:
    if error < 5e-3:
        yield f"It is within {error:.0e} of this, as when positions, weights or results are rounded."
        return
    wrong = {pair: gap for pair, gap in gaps.items() if gap.max() > _TOLERANCE}
    if not wrong:
        yield f"It follows this rule along one axis alone, but is off by {error:.2g} {worst_trial}."
        return
    if len({m > n for n, m in wrong}) == 1:
        yield f"It departs only when it {'enlarges' if any(m > n for n, m in wrong) else 'shrinks'}."
    if all(gap[len(gap) // 3 : -(len(gap) // 3)].max() <= _TOLERANCE for gap in wrong.values()):
        yield "It departs only near the edges."
    totals = np.concatenate([matrix.sum(1) for matrix in seen.values()])
    if np.abs(totals - 1).min() > 1e-3:
        yield f"It changes the values: its weights sum to about {np.median(totals):.3g}, not 1."
    (n, m), gap = max(wrong.items(), key=lambda item: item[1].max())
    row, column = np.unravel_index(gap.argmax(), gap.shape)
    yield (
        f"It departs most from {n} pixels to {m}: result pixel {row} weighs pixel {column} by "
        f"{seen[n, m][row, column]:.3g}, which is off by {gap.max():.2g}."
    )
