"""What may become of the values after sampling: a gain, an offset and another order of the channels."""

from typing import NamedTuple

import numpy as np

# Between floats and the whole numbers of picture files.
_USUAL_GAINS = (1.0, 255.0, 1 / 255, 65535.0, 1 / 65535)
# Truncation doubles the residue of the true gain, against a fitted one whose offset takes up half of it.
_MOST_WORSE = 2.5


class Change(NamedTuple):
    mixing: np.ndarray  # (C, C)
    bias: np.ndarray  # (C, 1)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Each channel has one source, so that a NaN in another does not reach it."""
        sources = np.abs(self.mixing).argmax(axis=1)
        return self.mixing.sum(axis=1, keepdims=True) * values[sources] + self.bias


def fit_change(predicted: np.ndarray, actual: np.ndarray) -> Change:
    """The change that brings the prediction `(C, P)` closest."""
    finite, count = np.isfinite(predicted + actual).all(axis=0), len(actual)
    predicted, actual = predicted[:, finite], actual[:, finite]
    if not finite.any():
        return Change(np.eye(count), np.zeros((count, 1)))
    sources, targets = (one - one.mean(axis=1, keepdims=True) for one in (predicted, actual))
    products = targets @ sources.T
    gains = products / np.maximum((sources**2).sum(axis=1), 1e-300)
    # Among equal channels, and for a constant one such as alpha, each is its own source.
    explained = gains * products * (1 + 1e-9 * np.eye(count)) + 1e-300 * np.eye(count)
    order = np.eye(count)[explained.argmax(axis=1)]
    fitted = Change(order * gains, (actual - order * gains @ predicted).mean(axis=1, keepdims=True))

    def residue(change: Change) -> float:
        return float(np.abs(change.apply(predicted) - actual).mean())

    # Results that are rounded blur a fitted gain by more than the rounding excuses.
    usual = min((Change(order * gain, np.zeros((count, 1))) for gain in _USUAL_GAINS), key=residue)
    return usual if residue(usual) <= _MOST_WORSE * residue(fitted) else fitted
