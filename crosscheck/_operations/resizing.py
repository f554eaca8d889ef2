"""`resize` and `interpolate`. A scene's points say nothing here but the spatial shape of the result."""

from dataclasses import replace
from fractions import Fraction
from math import prod

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.positions import Positions
from crosscheck._operations import common, estimates, sizes
from crosscheck._operations import pixels as ranges
from crosscheck._operations import scene as scenes
from crosscheck._operations.common import ALIGN_CORNERS, CALLS, CHANNELS_LAST, DTYPE, PIXELS, STRIDES
from crosscheck._operations.estimates import Interpolant
from crosscheck._operations.operation import Arguments, Operation, RunPolicy
from crosscheck._operations.options import Choice, Option
from crosscheck._operations.scene import Scene, SceneRequest
from gridtruth import resizing
from gridtruth.kernel_widths import WIDTHS
from gridtruth.options import SPLINES
from gridtruth.resizing import LINEAR_NAMES, Request

# For each number of axes, the spatial shapes of the image and of the result.
_SHAPES = {
    "regular": [((7,), (12,)), ((5, 9), (8, 4)), ((3, 7, 2), (4, 3, 5)), ((2, 3, 4, 3), (3, 2, 3, 4))],
    "shrinking": [((17,), (5,)), ((13, 11), (3, 7)), ((5, 7, 9), (4, 3, 2))],
    "enlarging": [((3,), (11,)), ((3, 4), (7, 9)), ((2, 3, 2), (3, 4, 7))],
    # Positions fall on whole and half pixels.
    "ties": [((12,), (3,)), ((8, 4), (4, 8)), ((4, 2, 6), (2, 4, 3))],
    "thin": [((6,), (1,)), ((1, 6), (4, 1)), ((3, 2, 1), (1, 5, 2))],
    "large": [((301,), (187,)), ((38, 153), (87, 61)), ((10, 14, 19), (17, 9, 40))],
    "hundredfold": [((1201,), (12,)), ((3, 403), (301, 4)), ((2, 203, 3), (3, 2, 299))],
}
_STRESS = (*sizes.PROPORTIONS, *sizes.TILES, *sizes.PLANES, *sizes.BIG)
_WIDTHS = {**WIDTHS, "area": 2, "mean": 2}
_SHAPE = Option(
    "shape",
    tuple(name for name in _SHAPES if name != "hundredfold"),
    exclusive=("large",),
    stress=("hundredfold", *_STRESS, "random"),
    costly=tuple(sizes.BIG),
)
_ANTIALIAS = Option("antialias", (False, True), primary=True)
_SHARED = (CHANNELS_LAST, STRIDES, PIXELS, CALLS, common.BATCH, common.CHANNELS)


def _scene(request: SceneRequest) -> Scene:
    choice, rng, shape = request.choice, request.rng, request.choice["shape"]
    if request.whole is not None:
        whole = scenes.picture_scene(request.whole, 64, rng)
        size = tuple(max(2 * n // 7, 1) for n in whole.size)
        return replace(whole, points=np.zeros((1, *size, len(size))))
    if shape == "random":
        chosen = sizes.random_sizes(choice["ndim"], 4, request.sizes_rng)
    elif shape in _STRESS:
        chosen = sizes.STRESS_SIZES[shape][choice["ndim"]]
    else:
        chosen = sizes.Sizes(scenes.BATCH, scenes.CHANNELS, *_SHAPES[shape][choice["ndim"] - 1])
    batch, channels = (
        choice[option.name] if choice.get(option.name) in option.spare else usual
        for option, usual in ((common.BATCH, chosen.batch), (common.CHANNELS, chosen.channels))
    )
    noise = rng.uniform(-1, 1, (batch, channels, *(request.size or chosen.image)))
    return Scene(ranges.in_range(choice["pixels"], noise, rng), np.zeros((1, *chosen.points, choice["ndim"])))


def _image(choice: Choice, scene: Scene) -> np.ndarray:
    pixels = common.arrange(scene, choice.get("layout", "batch"), choice["channels_last"]).pixels
    return common.as_pixels(pixels, choice["dtype"])


def _factor(n: int, m: int) -> float:
    """A scale factor that gives `m` pixels, at other positions than the lengths alone would."""
    return m / n if m in (n, 2 * n) else (m + 0.375) / n


def _describe(call: Call, request: Request) -> Call:
    (layout, rule, dtype), image = request, call.args[call.image]
    compute, copies = estimates.compute_type(image), rule.mode == "nearest"
    interpolant = Interpolant(rule.mode if rule.mode in SPLINES else "linear", prefilter=True)
    accuracy = estimates.sampling_accuracy(
        Positions("", layout.size), None, interpolant, {call.image: image}, compute
    )
    # A sum is longer by the ratio of the lengths: a value's if the axis shrinks, and else a gradient's.
    terms = prod(
        _WIDTHS[rule.mode] * max(n / m, m / n) for n, m in zip(layout.size, layout.points, strict=True)
    )
    return replace(
        call,
        wrt=(call.image,),
        accuracy=replace(accuracy, terms=accuracy.terms + terms, reach=0 if copies else max(layout.size)),
        result_dtypes=(dtype,),
        dense=estimates.affords_dense(layout, prod(layout.result_shape), Interpolant("linear")),
    )


def _allows_resize(choice: Choice) -> bool:
    mode = choice.get("mode")
    if choice.get("antialias") and mode in ("nearest", *SPLINES):
        return False
    if choice.get("rounding", "half_up") != "half_up" and (
        mode not in (None, "nearest") or choice.get("antialias")
    ):
        return False
    if mode in SPLINES and (choice.get("padding") == "renormalize" or choice.get("ndim") == 4):
        return False
    return (choice.get("ndim") != 4 or choice.get("shape", "regular") == "regular") and common.allows_stress(
        choice
    )


def _resize_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    size, padding = scene.points.shape[1:-1], choice["padding"]
    return {
        "image": _image(choice, scene),
        "size": size,
        "mode": choice["mode"],
        "align": choice["align"],
        "padding": ("wrap", "zeros", "mirror", "border")[: len(size)] if padding == "per_axis" else padding,
        **common.keywords(choice, _ANTIALIAS, _ROUNDING, CHANNELS_LAST),
        **({"scale": tuple(map(_factor, scene.size, size))} if choice["scale"] else {}),
    }


_RESIZE_DEFAULTS = {"mode": "linear", "align": "half_pixel", "padding": "border"}


def _describe_resize(call: Call) -> Call:
    image, size = call.args.values()
    others = {"antialias": False, "rounding": "half_up", "scale": None, "channels_last": False}
    options = {**_RESIZE_DEFAULTS, **others, **call.kwargs}
    return _describe(call, resizing.check_resize(image.shape, image.dtype.name, size, **options))


_MODES = ("linear", *(mode for mode in resizing.MODES if mode != "linear"))
_ROUNDING = Option("rounding", resizing.ROUNDINGS)
RESIZE = Operation(
    name="resize",
    positional=("image", "size"),
    options=(
        Option("mode", _MODES, primary=True),
        Option("align", resizing.ALIGNS),
        Option("padding", (*resizing.PADDINGS, "per_axis")),
        *(_ANTIALIAS, _ROUNDING, Option("scale", (False, True)), common.NDIM, DTYPE, _SHAPE),
        Option("layout", ("batch", "plain", "channels"), core=1),
        *_SHARED,
    ),
    allows=_allows_resize,
    scene=_scene,
    arguments=_resize_arguments,
    describe=_describe_resize,
    omissible=_RESIZE_DEFAULTS,
    run=RunPolicy(
        takes_complex=True,
        quick_options={
            "mode": ("linear", "nearest", "lanczos3", "area"),
            "padding": ("border", "renormalize"),
        },
        on_pictures=(
            {"mode": "catmull_rom", "antialias": True, "padding": "renormalize", "dtype": "float32"},
        ),
        in_tensorflow={"mode": tuple(mode for mode in _MODES if mode not in SPLINES)},
    ),
)


def _allows_interpolate(choice: Choice) -> bool:
    mode, ndim, corners, antialias = (
        choice.get(name) for name in ("mode", "ndim", "align_corners", "antialias")
    )
    if mode in LINEAR_NAMES.values() and ndim and mode != LINEAR_NAMES[ndim]:
        return False
    if mode in ("nearest", "nearest-exact", "area") and (corners or antialias):
        return False
    if (mode in ("bicubic", "lanczos") and ndim == 1) or (
        mode == "lanczos" and (corners or antialias is False)
    ):
        return False
    return common.allows_stress(choice)


def _in_pytorch(choice: Choice) -> bool:
    if choice.get("antialias") and choice.get("shape") == "column":
        return False  # PyTorch 2.13 gives every row of a single column the first row's weights.
    needs_an_image = choice.get("mode") in ("bicubic", "lanczos") or choice.get("antialias")
    return not needs_an_image or (
        choice.get("ndim", 2) == 2 and choice.get("mode") not in ("linear", "trilinear")
    )


def _rounding_decides(m: int, step: Fraction, half: float) -> bool:
    """Whether float32 picks another pixel than exact arithmetic. PyTorch's kernels then disagree."""
    exact = [int(Fraction(index + half) * step) for index in range(m)]
    rounded = (
        (np.arange(m) + half).astype(np.float32) * np.float32(step),
        ((np.arange(m) + half) * float(step)).astype(np.float32),
    )
    return any(positions.astype(int).tolist() != exact for positions in rounded)


def _interpolate_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    mode, by = choice["mode"], choice["by"]

    def settled(n: int, m: int) -> int:
        while mode.startswith("nearest") and _rounding_decides(
            m,
            1 / Fraction(_factor(n, m)) if by == "scale_factor" else Fraction(n, m),
            0.5 * (mode != "nearest"),
        ):
            m += 1
        return m

    size = tuple(map(settled, scene.size, scene.points.shape[1:-1]))
    return {
        "input": _image(choice, scene),
        **({"size": size} if by == "size" else {"scale_factor": tuple(map(_factor, scene.size, size))}),
        "mode": mode,
        **(
            {} if mode in ("nearest", "nearest-exact", "area") else {"align_corners": choice["align_corners"]}
        ),
        **({"recompute_scale_factor": True} if by == "recomputed" else {}),
        **common.keywords(choice, _ANTIALIAS, CHANNELS_LAST),
    }


def _describe_interpolate(call: Call) -> Call:
    absent = dict.fromkeys(("size", "scale_factor", "align_corners", "recompute_scale_factor"))
    options = {**absent, "mode": "nearest", "antialias": False, "channels_last": False, **call.kwargs}
    image = call.args["input"]
    request = resizing.check_interpolate(
        image.shape, image.dtype.name, **options, scaled=lambda n, by: int(n * by)
    )
    return _describe(call, request)


INTERPOLATE = Operation(
    name="interpolate",
    positional=("input",),
    options=(
        Option(
            "mode", ("bilinear", *(m for m in resizing.INTERPOLATE_KERNELS if m != "bilinear")), primary=True
        ),
        *(ALIGN_CORNERS, _ANTIALIAS, common.NDIM_TO_3, DTYPE, _SHAPE),
        Option("by", ("size", "scale_factor", "recomputed"), label="by_{}"),
        *_SHARED,
    ),
    allows=_allows_interpolate,
    promised=_in_pytorch,
    scene=_scene,
    arguments=_interpolate_arguments,
    describe=_describe_interpolate,
    omissible={"mode": "nearest"},
    run=RunPolicy(
        takes_complex=True,
        quick_options={"mode": ("bilinear", "bicubic", "nearest", "area"), "antialias": (False, True)},
        on_pictures=({"mode": "bilinear", "antialias": True, "dtype": "float32"},),
        in_tensorflow={},
    ),
)
