"""Pictures of where two outputs differ."""

import numpy as np

from crosscheck._report.differences import Map
from crosscheck._triage.diagnosis.arrays.model import Model
from crosscheck._triage.diagnosis.arrays.recording import Recording

_SIDE = 384  # pixels, at most
_MARGIN = 0.15  # of the image's size, which is shown around it


def draw(recording: Recording, model: Model, kinds: np.ndarray, item: int) -> list[Map]:
    """`kinds` is `(N, P)`: 0 where the outputs agree, and else 1 + an index in `KINDS`."""
    which = f", in item {item} of the batch" * (len(kinds) > 1)
    grid = kinds[item].reshape([length for length in recording.grid if length > 1])
    found = []
    if grid.ndim >= 2:
        along = ", seen along its first axis" * (grid.ndim > 2)
        found.append(
            Map(f"In the output{which}{along}", _shrunk(grid.reshape(-1, *grid.shape[-2:]).max(axis=0)))
        )
    along = ", seen along its depth" * (len(recording.size) > 2)
    caption = f"Where they fall on the image{which}{along}. Those farther out are drawn at the rim"
    return [*found, Map(caption, *_on_image(recording, model, kinds[item], item))]


def _shrunk(kinds: np.ndarray) -> np.ndarray:
    """By the maximum, so that a lone point is not lost, and rounding hides no other kind."""
    step = -(-max(kinds.shape) // _SIDE)
    for axis in range(2):
        kinds = np.maximum.reduceat(kinds, np.arange(0, kinds.shape[axis], step), axis=axis)
    return kinds


def _on_image(
    recording: Recording, model: Model, kinds: np.ndarray, item: int
) -> tuple[np.ndarray, np.ndarray]:
    size = np.array(recording.size[-2:])
    margin = _MARGIN * size.max()
    scale = _SIDE / (size.max() + 2 * margin)
    shape = np.ceil((size + 2 * margin) * scale).astype(int)
    marks, chosen = np.zeros(shape, np.uint8), np.zeros_like(recording.usable)
    chosen[item] = (kinds > 0) & recording.usable[item]
    radius = 2 if chosen.sum() < 2000 else 0
    for part in recording.parts(chosen):
        places = np.nan_to_num((model.pixels(part)[:, -2:] + 0.5 + margin) * scale).clip(
            radius, shape - 1 - radius
        )
        for offset in np.ndindex(2 * radius + 1, 2 * radius + 1):
            np.maximum.at(marks, tuple((places.astype(int) + offset - radius).T), kinds[part.columns])

    rows, columns = (np.floor((np.arange(length) + 0.5) / scale - margin).astype(int) for length in shape)
    plane = recording.image[item, 0][(recording.size[0] // 2,) * (len(recording.size) - 2)]
    grey = plane[np.ix_(rows.clip(0, size[0] - 1), columns.clip(0, size[1] - 1))].astype(np.float64)
    # Ranks show any range of values, whatever marks missing data.
    ranks = np.searchsorted(np.sort(grey, axis=None), grey) / grey.size
    inside = np.outer((rows >= 0) & (rows < size[0]), (columns >= 0) & (columns < size[1]))
    return marks, np.where(inside, 150 + 80 * ranks, 255).astype(np.uint8)
