"""Other libraries' samplers as `fn(image, coords)`. Run as a module, this prints the docs' table of them."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

import crosscheck


class Peer(NamedTuple):
    needs: str
    framework: str
    function: Callable


def _torch(image, grid, **options):
    import torch

    return torch.nn.functional.grid_sample(image, grid, **options)


def _jax(image, coords, **options):
    import jax

    return jax.scipy.ndimage.map_coordinates(image, coords, **options)


def _scipy(image, coords, **options):
    from scipy import ndimage

    return ndimage.map_coordinates(image, coords, **options)


def _opencv(image, coords, interpolation, border, fixed_point=False):
    import cv2

    maps = coords[..., 0].copy(), coords[..., 1].copy()
    maps = cv2.convertMaps(*maps, cv2.CV_16SC2) if fixed_point else maps
    return cv2.remap(image, *maps, getattr(cv2, interpolation), borderMode=getattr(cv2, border))


def _skimage(image, coords, **options):
    from skimage.transform import warp

    return warp(image, coords, clip=False, **options)


def onnx_model(dtype, **attributes):
    from onnx import helper

    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    image, grid, result = (helper.make_tensor_value_info(name, element, None) for name in "XGY")
    graph = helper.make_graph(
        [helper.make_node("GridSample", ["X", "G"], ["Y"], **attributes)], "g", [image, grid], [result]
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


@cache
def onnx_session(dtype, **attributes):
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(onnx_model(dtype, **attributes).SerializeToString(), options)


def _onnx(image, grid, **attributes):
    return onnx_session("float32", **attributes).run(None, {"X": image, "G": grid})[0]


def _peers(name, needs, framework, function, *variants):
    def shown(options):
        return ", ".join(f"{key}={value}" for key, value in options.items())

    return {f"{name} `{shown(o)}`": Peer(needs, framework, partial(function, **o)) for o in variants}


def _grid(mode, padding_mode, align_corners):
    return {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}


def _orders(*pairs):
    return [{"order": order, "mode": mode} for order, mode in pairs]


PEERS = {
    **_peers(
        "PyTorch `grid_sample`",
        "torch",
        "torch",
        _torch,
        _grid("bilinear", "zeros", False),
        _grid("nearest", "border", False),
        _grid("bilinear", "reflection", False),
        _grid("bicubic", "reflection", True),
    ),
    **_peers(
        "JAX `map_coordinates`", "jax", "jax", _jax, *_orders((0, "constant"), (1, "constant"), (1, "wrap"))
    ),
    **_peers(
        "SciPy `map_coordinates`",
        "scipy",
        "numpy",
        _scipy,
        *_orders((0, "nearest"), (1, "constant"), (1, "wrap"), (1, "grid-wrap"), (3, "mirror")),
    ),
    **_peers(
        "OpenCV `remap`",
        "cv2",
        "numpy",
        _opencv,
        {"interpolation": "INTER_NEAREST", "border": "BORDER_REPLICATE"},
        {"interpolation": "INTER_LINEAR", "border": "BORDER_CONSTANT"},
        {"interpolation": "INTER_CUBIC", "border": "BORDER_REFLECT_101"},
        {"interpolation": "INTER_LINEAR", "border": "BORDER_REFLECT", "fixed_point": True},
    ),
    **_peers(
        "scikit-image `warp`",
        "skimage",
        "numpy",
        _skimage,
        *_orders((1, "constant"), (1, "symmetric"), (3, "reflect")),
    ),
    **_peers(
        "ONNX Runtime `GridSample`",
        "onnxruntime",
        "numpy",
        _onnx,
        _grid("linear", "zeros", 0),
        _grid("nearest", "border", 1),
        _grid("cubic", "reflection", 1),
    ),
}
HEADER = (
    "| Sampler | Axes | Units | Kernel | Padding | Ties | Departs from that |\n|---|---|---|---|---|---|---|"
)


def diagnose(name: str) -> crosscheck.Diagnosis:
    with np.errstate(all="ignore"):
        return crosscheck.diagnose(PEERS[name].function, framework=PEERS[name].framework)


def row(name: str, found: crosscheck.Diagnosis) -> str:
    units = {True: "normalized to centres", False: "normalized to edges"}.get(
        found.align_corners, found.units
    )
    departs = "" if found.matches else found.notes[0]
    cells = [
        name.replace("` `", "`, `"),
        found.indexing,
        units,
        found.mode,
        found.padding,
        found.ties or "",
        departs,
    ]
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    print(HEADER, *(row(name, diagnose(name)) for name in PEERS), sep="\n")
