"""The ranges that a case's pixels take, besides [-1, 1]. All are finite and far from overflow."""

import numpy as np

RANGES = ("byte", "fraction", "negative", "binary", "labels", "raised", "special", "large", "vast", "tiny")
PAST_FLOAT16 = ("labels", "large", "vast", "tiny")
_SPECIAL = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 127.0, 128.0, 255.0, -255.0, 256.0)
_NO_DATA = (-9999.0, -32768.0, 32767.0, 65535.0, -999.0, 1e6)


def in_range(name: str, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From `noise` within [-1, 1], numbers of the same shape in one of `RANGES`."""
    if name == "special":
        # Half are 0, in runs, so that whole neighbourhoods and planes are.
        values = np.resize(rng.permutation(_SPECIAL), noise.size)
        values = np.where(np.abs(noise.ravel()) < 0.3, 0, rng.permutation(values)).reshape(noise.shape)
        if noise.ndim > 2 and noise.shape[0] * noise.shape[1] > 2:
            values[0, 0], values[-1, -1] = 0, 1
        return values
    if name == "large":
        marks = np.resize(_NO_DATA, noise.shape)
        return np.where(rng.random(noise.shape) < 0.5, marks, noise * 1e5)
    scaled = {
        "unit": noise,
        "byte": np.round(np.abs(noise) * 255),
        "fraction": np.abs(noise),
        "negative": noise * 3 - 5,
        "binary": (noise > 0.2) * 1.0,
        "labels": np.round(noise * 2.0 ** np.resize([4, 9, 17, 23], noise.shape)),
        "raised": noise + 280,
        "vast": noise * 1e15,
        "tiny": noise * 1e-15,
    }
    return scaled[name]
