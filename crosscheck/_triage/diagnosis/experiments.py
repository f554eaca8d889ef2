"""Single questions put to a sampler whose convention is roughly known."""

from math import prod

import numpy as np

from crosscheck._triage.diagnosis.convention import TIE_RULES, Convention
from crosscheck._triage.diagnosis.fitting import AGREEMENT, differences, off_ties, predict
from crosscheck._triage.diagnosis.mistakes import place
from crosscheck._triage.diagnosis.sampler import CHANNELS, POINTS, Sampler, Shape

_TIES = np.array([2.5, 3.5, 4.5, 5.5])


def verify(sampler: Sampler, convention: Convention, rng: np.random.Generator) -> tuple[float, str | None]:
    """The largest error on fresh inputs of another size and, if it is too large, where it is."""
    size = sampler.sizes.image if convention.units.mistake == "unknown units" else sampler.sizes.fresh
    last, count = np.array(size) - 1, (POINTS // 4, len(size))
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
    expected, actual = predict(convention, image, points), sampler(image, points)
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
        f"At {place(pixels[worst].round(2))} of a {'x'.join(map(str, size))} image "
        f"it gives {actual[channel, worst]:.5g}, not {expected[channel, worst]:.5g}."
    )


def _exact_sizes(sampler: Sampler, convention: Convention) -> list[Shape]:
    """The sizes on which half pixels have coordinates that convert without rounding, if there are any."""

    def is_exact(size: Shape) -> bool:
        points = convention.from_pixels(np.full((1, len(size)), 2.5), size)
        return not ((sampler.flow.from_steps(points, size) if sampler.flow else points) * 2**10 % 1).any()

    sizes = (tuple(length + more for length in sampler.sizes.binary) for more in range(3))
    return list(filter(is_exact, sizes)) or [sampler.sizes.image]


def tie_rule(sampler: Sampler, convention: Convention) -> str:
    """A function of pixels may normalize them inside, which leaves ties to rounding on most sizes."""
    rules = (_tie_rule(sampler, convention, size) for size in _exact_sizes(sampler, convention))
    return next((rule for rule in rules if rule != "mixed"), "mixed")


def _tie_rule(sampler: Sampler, convention: Convention, size: Shape) -> str:
    ramps = np.stack([*np.indices(size), np.ones(size)]).astype(np.float64)
    chosen = sampler(ramps, convention.from_pixels(np.column_stack([_TIES] * len(size)), size))[:-1]
    rule = next((name for name, rounded in TIE_RULES.items() if np.allclose(chosen, rounded(_TIES))), "mixed")
    if rule == "up" and convention.edge.padding == "zeros" and convention.edge.taps is None:
        # Half a pixel before the first is the one tie that tells the two apart.
        before = convention.from_pixels(np.array([[-0.5, 2.0, 2.0][: len(size)]]), size)
        reads_image = np.abs(sampler(ramps, before) - sampler(2 * ramps, before))[-1, 0] > 0.5
        return rule if reads_image else "away from zero"
    return rule


def loses_last_pixel(sampler: Sampler, convention: Convention) -> bool:
    """Whether an image of ones reads 1 just before its last column, and 0 on it."""
    if convention.edge.raises:
        return False

    def is_lost(size: Shape) -> bool:
        pixels = np.array([[*[3.0] * (len(size) - 1), size[-1] - 1 - gap] for gap in (1 / 16, 0)])
        values = sampler(np.ones((CHANNELS, *size)), convention.from_pixels(pixels, size))
        return np.allclose(values[0], [1, 0], atol=1e-3)

    return all(map(is_lost, _exact_sizes(sampler, convention)))


def gradient_flow(sampler: Sampler, convention: Convention, rng: np.random.Generator) -> dict[str, str]:
    """Compares the function's gradients with its own differences, away from kinks."""
    size = sampler.sizes.image
    image, direction = rng.uniform(-1, 1, (2, CHANNELS, *size))
    shape = (prod(sampler.grid(size)), len(size))
    pixels = rng.integers(4, np.array(size) - 5, shape) + rng.uniform(0.15, 0.35, shape)

    def total(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        values = sampler.mixing @ sampler(image, convention.from_pixels(pixels, size))
        return values[: sampler.channels].sum(axis=0)

    slopes = np.zeros(shape)
    for step in np.eye(len(size)) / 16:
        move = convention.from_pixels(pixels + step, size) - convention.from_pixels(pixels - step, size)
        slopes += (
            (total(image, pixels + step) - total(image, pixels - step))[:, None]
            * move
            / (move**2).sum(1)[:, None]
        )
    change = (total(image + direction, pixels) - total(image, pixels)).sum()

    if sampler.flow:
        slopes = sampler.flow.from_steps(slopes * sampler.flow.pixels_per_unit(size) ** 2, size)

    call, wanted = (
        sampler.call(image, convention.from_pixels(pixels, size)),
        sampler.arrange(direction, slopes),
    )
    second = call.wrt[1]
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
        "image": abs(np.sum(found["image"] * wanted["image"]) - change) < 1e-3 * np.sqrt(len(pixels)),
        second: np.abs(found[second] - wanted[second]).mean() <= 0.05 * np.abs(slopes).mean(),
    }
    states = {
        name: "none" if not found[name].any() else "right" if right[name] else "wrong" for name in call.wrt
    }
    return {**states, second: "zero"} if not slopes.any() and states[second] == "none" else states
