"""`diagnose`: which convention does this sampler follow?"""

from collections.abc import Callable

from crosscheck._cases.case import check_seed
from crosscheck._core.errors import UsageError
from crosscheck._frameworks import find_framework
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._triage.diagnosis.procedure import find_convention
from crosscheck._triage.diagnosis.resizers import diagnose_resizer
from crosscheck._triage.diagnosis.sampler import check_signature

_SECOND_ARGUMENTS = {None: "coords", "points": "coords", "flow": "flow", "resize": "size"}


def diagnose(
    fn: Callable,
    *,
    framework: str,
    device: str = "cpu",
    seed: int = 0,
    kind: str | None = None,
    ndim: int | None = None,
) -> Diagnosis:
    """Finds out by probing which convention a sampler, a flow warp or a resizer follows.

    Args:
        fn: `fn(image, coords)`, `fn(image, flow)` or `fn(image, size)`, in any usual layout and units.
        framework: whose arrays `fn` takes: `"jax"`, `"torch"`, `"tensorflow"` or `"numpy"`.
        device: where `fn` runs, such as `"cuda:1"`.
        seed: of the pixels and points that it is probed with.
        kind: `"points"`, `"flow"` or `"resize"`. None tells the first two apart.
        ndim: 2 for images or 3 for volumes. None takes the first that `fn` accepts.

    Returns:
        A `Diagnosis`: the kernel, padding, units and axis order, and any known mistake. Print it to read it.
        For a resizer, `options` holds the keywords with which our `resize` reproduces it, or comes closest.

    Raises:
        UsageError: if `fn` works with none of the known layouts of image and points.

    Example:
        >>> import crosscheck
        >>> from scipy import ndimage
        >>> def sampler(image, coords):
        ...     return ndimage.map_coordinates(image, coords, order=1, mode="nearest")
        >>> found = crosscheck.diagnose(sampler, framework="numpy")
        >>> found.mode, found.padding, found.units, found.matches
        ('linear', 'border', 'pixel', True)
    """
    known, seed = find_framework(framework), check_seed(seed)
    adapter = known.adapter(device)
    if kind not in tuple(_SECOND_ARGUMENTS):
        raise UsageError(f"kind must be 'points', 'flow', 'resize' or None; got {kind!r}")
    if ndim not in (None, 2, 3):
        raise UsageError(f"ndim must be 2, 3 or None; got {ndim!r}")
    check_signature(fn, _SECOND_ARGUMENTS[kind])
    if kind == "resize":
        return diagnose_resizer(fn, adapter, seed, ndim)
    return find_convention(fn, adapter, seed, has_gradients=known.has_autodiff, kind=kind, ndim=ndim)
