"""Each drop-in is a `Spec`, since the kernel itself converts and folds the coordinates."""

from typing import NamedTuple

from gridtruth import options
from gridtruth._kernels.spec import Spec


class _Boundary(NamedTuple):
    """Says how the kernel treats one of SciPy's modes."""

    padding: str  # for the taps
    fold: str = "none"  # for the position
    nearest_fold: str = "none"  # for the position at order 0, where it decides ties


_SCIPY_MODES = {
    "constant": _Boundary("mirror", fold="cut", nearest_fold="cut"),
    "grid-constant": _Boundary("zeros"),
    "nearest": _Boundary("border"),
    "reflect": _Boundary("reflect", nearest_fold="reflect"),
    "grid-mirror": _Boundary("reflect", nearest_fold="reflect"),
    "mirror": _Boundary("mirror", nearest_fold="scipy_mirror"),
    "wrap": _Boundary("mirror", fold="scipy_wrap", nearest_fold="scipy_wrap"),
    "grid-wrap": _Boundary("wrap"),
}


def grid_sample_spec(mode: str, padding_mode: str, ndim: int, *, corners: bool, channels_last: bool) -> Spec:
    padding = options.grid_sample_padding(padding_mode, corners)
    # PyTorch's bicubic mode pads each tap, where its other modes fold the position.
    fold = "none" if mode == "bicubic" or padding == "zeros" else "clamp" if padding == "border" else padding
    return Spec(
        options.GRID_SAMPLE_KERNELS[mode],
        (padding,) * ndim,
        order=(0,) * ndim,
        units="corners" if corners else "centers",
        fold=fold,
        xy=True,
        channels_last=channels_last,
    )


def map_coordinates_spec(kernel: str, mode: str, ndim: int, *, prefilter: bool) -> Spec:
    """Takes our name for SciPy's `order` as `kernel`, and SciPy's name for the boundary as `mode`."""
    boundary = _SCIPY_MODES[mode]
    return Spec(
        kernel,
        (boundary.padding,) * ndim,
        order=(0,) * ndim,
        fold=boundary.nearest_fold if kernel == "nearest" else boundary.fold,
        grown=prefilter and kernel in options.SPLINES,
    )
