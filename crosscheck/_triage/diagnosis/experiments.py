"""Single questions put to a sampler whose convention is roughly known."""

import numpy as np

from crosscheck._triage.diagnosis.convention import Convention
from crosscheck._triage.diagnosis.fitting import AGREEMENT, differences, off_ties
from crosscheck._triage.diagnosis.layouts import CHANNELS, POINTS, SIZE, Sampler

_FRESH_SIZE = (26, 19)
_TIES = np.array([2.5, 3.5, 4.5, 5.5])


def verify(sampler: Sampler, convention: Convention, rng: np.random.Generator) -> tuple[float, str | None]:
    """The largest error on fresh inputs of another size and, if it is too large, where it is."""
    size = SIZE if convention.units.mistake == "unknown units" else _FRESH_SIZE
    last, count = np.array(size) - 1, (POINTS // 4, 2)
    groups = [
        rng.uniform(0, last, count),
        rng.uniform(-2, last + 2, count),
        rng.uniform(-2 * last, 3 * last, count),
    ]
    # Where the edge is cut, or positions are truncated, rounding decides what a whole coordinate reads.
    whole = rng.integers(0, last + 1, count) + 0.25 * (
        convention.edge.taps is not None or convention.truncates
    )
    pixels = np.concatenate([off_ties(np.concatenate(groups)), off_ties(whole) if whole.max() % 1 else whole])
    if convention.edge.raises:
        pixels = pixels[np.minimum(pixels, last - pixels).min(axis=1) > 3]  # where every tap is inside
    image, points = rng.uniform(-1, 1, (CHANNELS, *size)), convention.from_pixels(pixels, size)
    expected, actual = convention.predict(image, points), sampler(image, points)
    errors = differences(expected, actual)
    if errors.max() < AGREEMENT:
        return float(errors.max()), None

    depth = np.minimum(pixels, last - pixels).min(axis=1)
    regions = {
        "inside the image": depth >= 2,
        "near its edges": (depth >= -1) & (depth < 2),
        "outside it": depth < -1,
    }
    places = [name for name, region in regions.items() if (errors[region] >= AGREEMENT).any()]
    worst = int(errors.argmax())
    channel = int(differences(expected[None, :, worst], actual[None, :, worst]).argmax())
    return float(errors.max()), (
        f"It departs from that {' and '.join(places)}, at {np.mean(errors >= AGREEMENT):.0%} of the points. "
        f"At row {pixels[worst, 0]:.4g}, column {pixels[worst, 1]:.4g} of a {size[0]}x{size[1]} image "
        f"it gives {actual[channel, worst]:.5g}, not {expected[channel, worst]:.5g}."
    )


def _exact_size(convention: Convention) -> tuple[int, int]:
    """A size on which half pixels have coordinates that convert without rounding, if there is one."""
    for size in ((16, 32), (17, 33), (18, 34)):
        if not (convention.from_pixels(np.array([[2.5, 3.5]]), size) * 2**10 % 1).any():
            return size
    return SIZE


def tie_rule(sampler: Sampler, convention: Convention) -> str:
    size = _exact_size(convention)
    ramps = np.stack([*np.indices(size), np.ones(size)]).astype(np.float64)
    chosen = sampler(ramps, convention.from_pixels(np.column_stack([_TIES, _TIES]), size))[:2]
    rules = {"up": np.ceil(_TIES), "down": np.floor(_TIES), "to even": np.rint(_TIES)}
    rule = next((name for name, pixels in rules.items() if np.allclose(chosen, pixels)), "mixed")
    if rule == "up" and convention.edge.padding == "zeros" and convention.edge.taps is None:
        # Half a pixel before the first is the one tie that tells the two apart.
        before = convention.from_pixels(np.array([[-0.5, 2.0]]), size)
        reads_image = np.abs(sampler(ramps, before) - sampler(2 * ramps, before))[2, 0] > 0.5
        return rule if reads_image else "away from zero"
    return rule


def loses_last_pixel(sampler: Sampler, convention: Convention) -> bool:
    """Whether an image of ones reads 1 just before its last column, and 0 on it."""
    if convention.edge.raises:
        return False
    size = _exact_size(convention)
    pixels = np.array([[3.0, size[1] - 1 - 1 / 16], [3.0, size[1] - 1]])
    return np.allclose(
        sampler(np.ones((CHANNELS, *size)), convention.from_pixels(pixels, size))[0], [1, 0], atol=1e-3
    )


def gradient_flow(sampler: Sampler, convention: Convention, rng: np.random.Generator) -> dict[str, str]:
    """Compares the function's gradients with its own differences, away from kinks."""
    image, direction = rng.uniform(-1, 1, (2, CHANNELS, *SIZE))
    pixels = rng.integers(4, np.array(SIZE) - 5, (POINTS, 2)) + rng.uniform(0.15, 0.35, (POINTS, 2))

    def total(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        values = sampler.mixing @ sampler(image, convention.from_pixels(pixels, SIZE))
        return values[: sampler.channels].sum(axis=0)

    slopes = np.zeros((POINTS, 2))
    for step in np.eye(2) / 16:
        move = convention.from_pixels(pixels + step, SIZE) - convention.from_pixels(pixels - step, SIZE)
        slopes += (
            (total(image, pixels + step) - total(image, pixels - step))[:, None]
            * move
            / (move**2).sum(1)[:, None]
        )
    change = (total(image + direction, pixels) - total(image, pixels)).sum()

    call, wanted = (
        sampler.call(image, convention.from_pixels(pixels, SIZE)),
        sampler.call(direction, slopes).args,
    )
    first, *others = sampler.adapter.run(sampler.function, call)
    try:
        cotangents = [
            np.ones((1, *first.shape)),
            *(np.zeros((1, *o.shape)) if o.dtype.kind == "f" else None for o in others),
        ]
        found = {
            name: g[0]
            for name, g in sampler.adapter.pullback(sampler.function, call, cotangents).gradients.items()
        }
    except Exception:
        return dict.fromkeys(call.wrt, "none")
    right = {
        "image": abs(np.sum(found["image"] * wanted["image"]) - change) < 1e-3 * np.sqrt(POINTS),
        "coordinates": np.abs(found["coordinates"] - wanted["coordinates"]).mean()
        <= 0.05 * np.abs(slopes).mean(),
    }
    states = {
        name: "none" if not found[name].any() else "right" if right[name] else "wrong" for name in call.wrt
    }
    return (
        {**states, "coordinates": "zero"} if not slopes.any() and states["coordinates"] == "none" else states
    )
