"""Other libraries' resizers, as functions of one float32 NumPy image `(H, W)` and a size.

`python -m benchmarks.resizers` diagnoses each, and prints the table of docs/resizing.md.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

import crosscheck

Size = tuple[int, int]
Resizer = Callable[[np.ndarray, Size], np.ndarray]


def _torch(mode: str, **options: Any) -> Resizer:
    def resize(image: np.ndarray, size: Size) -> np.ndarray:
        torch = import_module("torch")
        return torch.nn.functional.interpolate(torch.tensor(image)[None, None], size, mode=mode, **options)[
            0, 0
        ].numpy()

    return resize


def _tensorflow(method: str, version: int = 2, **options: Any) -> Resizer:
    def resize(image: np.ndarray, size: Size) -> np.ndarray:
        tf = import_module("tensorflow")
        function = tf.image.resize if version == 2 else tf.compat.v1.image.resize
        return function(image[..., None], size, method, **options).numpy()[..., 0]

    return resize


def _jax(method: str, **options: Any) -> Resizer:
    return lambda image, size: np.asarray(import_module("jax").image.resize(image, size, method, **options))


def _opencv(flag: str) -> Resizer:
    def resize(image: np.ndarray, size: Size) -> np.ndarray:
        cv2 = import_module("cv2")
        return cv2.resize(image, size[::-1], interpolation=getattr(cv2, flag))

    return resize


def _pillow(name: str) -> Resizer:
    def resize(image: np.ndarray, size: Size) -> np.ndarray:
        module = import_module("PIL.Image")
        return np.asarray(module.fromarray(image).resize(size[::-1], module.Resampling[name]))

    return resize


def _scipy(order: int) -> Resizer:
    def resize(image: np.ndarray, size: Size) -> np.ndarray:
        return import_module("scipy.ndimage").zoom(
            image, np.divide(size, image.shape), order=order, mode="mirror"
        )

    return resize


def _onnx(**attributes: Any) -> Resizer:
    @cache
    def session() -> Any:
        onnx = import_module("onnx")
        model = onnx.parser.parse_model(
            '<ir_version: 9, opset_import: ["" : 19]> resize (float[1, 1, H, W] x, int64[4] sizes) '
            '=> (float[1, 1, h, w] y) { y = Resize(x, "", "", sizes) }'
        )
        model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*pair) for pair in attributes.items())
        return import_module("onnxruntime").InferenceSession(model.SerializeToString())

    return lambda image, size: session().run(
        None, {"x": image[None, None], "sizes": np.array([1, 1, *size])}
    )[0][0, 0]


def _scikit_image(image: np.ndarray, size: Size) -> np.ndarray:
    return import_module("skimage.transform").resize(image, size)


RESIZERS: dict[str, Resizer] = {
    **{
        f"PyTorch `{mode}`": _torch(mode)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
    },
    **{
        f"PyTorch `{mode}`, `align_corners`": _torch(mode, align_corners=True)
        for mode in ("bilinear", "bicubic")
    },
    **{
        f"PyTorch `{mode}`, `antialias`": _torch(mode, antialias=True)
        for mode in ("bilinear", "bicubic", "lanczos")
    },
    **{f"TensorFlow 1 `{method}`": _tensorflow(method, version=1) for method in ("nearest", "bilinear")},
    **{
        f"TensorFlow 2 `{method}`": _tensorflow(method)
        for method in ("nearest", "bilinear", "bicubic", "area")
    },
    **{
        f"TensorFlow 2 `{method}`, `antialias`": _tensorflow(method, antialias=True)
        for method in ("bilinear", "bicubic", "lanczos3", "lanczos5")
    },
    **{f"JAX `{method}`": _jax(method) for method in ("nearest", "linear", "cubic", "lanczos3", "lanczos5")},
    "JAX `cubic`, no `antialias`": _jax("cubic", antialias=False),
    **{
        f"OpenCV `{name}`": _opencv(f"INTER_{name}")
        for name in ("NEAREST", "LINEAR", "CUBIC", "LANCZOS4", "AREA")
    },
    **{f"Pillow `{name}`": _pillow(name) for name in ("NEAREST", "BILINEAR", "BICUBIC", "LANCZOS")},
    **{f"ONNX `{mode}`": _onnx(mode=mode) for mode in ("nearest", "linear", "cubic")},
    **{f"ONNX `{mode}`, `antialias`": _onnx(mode=mode, antialias=1) for mode in ("linear", "cubic")},
    **{f"SciPy `zoom`, order {order}": _scipy(order) for order in (1, 3)},
    "scikit-image `resize`": _scikit_image,
}


def table() -> str:
    """One row for each call of ours, with the calls that it replaces, and how they depart from it."""
    rows: dict[tuple[str, str], list[str]] = {}
    for name, resizer in RESIZERS.items():
        found = crosscheck.diagnose(resizer, framework="numpy", kind="resize")
        rows.setdefault((found.equivalent, "" if found.matches else found.notes[0]), []).append(name)
    lines = [f"| {'; '.join(names)} | `{call}` | {note} |" for (call, note), names in sorted(rows.items())]
    return "\n".join(["| Theirs | Ours | Unless it is the same |", "|---|---|---|", *lines])


if __name__ == "__main__":
    print(table())
