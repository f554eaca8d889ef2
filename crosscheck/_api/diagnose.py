"""`diagnose`: which convention does this sampler follow?"""

from collections.abc import Callable

from crosscheck._cases.case import check_seed
from crosscheck._core.errors import UsageError
from crosscheck._frameworks import find_framework
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._triage.diagnosis.layouts import check_signature
from crosscheck._triage.diagnosis.procedure import find_convention
from crosscheck._triage.diagnosis.resizers import diagnose_resizer


def diagnose(
    fn: Callable, *, framework: str, device: str = "cpu", seed: int = 0, kind: str | None = None
) -> Diagnosis:
    """Finds out by probing which convention a 2D sampler, or a resizer, follows.

    Args:
        fn: `fn(image, coords)`, in any of the usual layouts and units, or a resizer `fn(image, size)`.
        framework: whose arrays `fn` takes: `"jax"`, `"torch"`, `"tensorflow"` or `"numpy"`.
        device: where `fn` runs, such as `"cuda:1"`.
        seed: of the pixels and points that it is probed with.
        kind: `"points"` or None for a sampler, and `"resize"` for a resizer.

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
    if kind not in (None, "points", "resize"):
        raise UsageError(f"kind must be 'points', 'resize' or None; got {kind!r}")
    check_signature(fn, "size" if kind == "resize" else "coords")
    if kind == "resize":
        return diagnose_resizer(fn, adapter, seed)
    return find_convention(fn, adapter, seed, has_gradients=known.has_autodiff)
