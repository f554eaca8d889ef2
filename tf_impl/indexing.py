"""Slicing at real-valued positions, differentiable with respect to those positions."""

from collections.abc import Sequence
from math import prod

import tensorflow as tf
from tensorflow import Tensor

from gridtruth import dtypes, options
from gridtruth import indexing as rules
from tf_impl.arguments import Fill, Size, TensorLike, as_tensor, public
from tf_impl.complex_images import in_parts
from tf_impl.division import divide
from tf_impl.lengths import (
    Length,
    as_number,
    as_size,
    as_vector,
    require_pixels,
    require_shape,
    reshape,
    shape_of,
    value_of,
    values_of,
)
from tf_impl.sampling import sample


def _cell_centres(low: Tensor, high: Tensor, count: Length) -> Tensor:
    """Returns the coords `(B, count)` of the centres of equal cells between edges `(B,)`."""
    step = divide(high - low, as_number(count, low.dtype))
    centres = tf.cast(tf.range(as_number(count, tf.int64)), low.dtype) + 0.5
    return tf.expand_dims(low - 0.5, 1) + tf.expand_dims(step, 1) * centres


def _box_coords(boxes: Tensor, total: Length, counts: Sequence[Length], xy: bool) -> Tensor:
    """Returns the coords `(total, prod(counts), D)`, in array order, of the cells of that many boxes."""
    ndim, axes = len(counts), []
    edges = tf.unstack(reshape(boxes, (total, 2 * ndim)), axis=1)
    for axis, count in enumerate(counts):
        component = ndim - 1 - axis if xy else axis
        centres = reshape(
            _cell_centres(edges[component], edges[ndim + component], count), (total, 1, count, 1)
        )
        block = as_vector([total, prod(counts[:axis]), count, prod(counts[axis + 1 :])])
        axes.append(reshape(tf.broadcast_to(centres, block), (total, prod(counts))))
    return tf.stack(axes, axis=-1)


def _average(
    values: Tensor, before: Length, size: Sequence[Length], after: Length, samples: Sequence[int]
) -> Tensor:
    """Averages blocks of `samples` points per axis, where `before` and `after` count the other elements."""
    for axis, count in enumerate(samples):
        rest = prod(size[axis + 1 :]) * prod(samples[axis + 1 :]) * after
        values = tf.reduce_mean(reshape(values, (before * prod(size[: axis + 1]), count, rest)), axis=1)
    return values


@public
@in_parts
def crop(
    image: TensorLike,
    boxes: TensorLike,
    size: Size,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    samples: int | Sequence[int] = 1,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Cuts boxes out of an image and resamples them: a differentiable `image[..., top:bottom, left:right]`.

    The result is differentiable with respect to the boxes too. A reversed box flips the crop, and an empty
    one repeats one value.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        boxes: The low corner, then the high one, as floats or integers, where pixel `i` spans `[i, i + 1)`:
            `(2D,)` or `(K, 2D)`, or for a batch of images `(N or 1, K, 2D)`.
        size: The spatial shape of each crop: `D` integers, in array order.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` or `"catmull_rom"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        samples: How many evenly spread points per axis each cell averages: one count, or one for each axis,
            in array order. When shrinking, set it to about the factor.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        `(C, *size)`, `(K, C, *size)` or `(N, K, C, *size)`, without `C` if the image has none, in the image's
        floating type. An integer or bool image keeps its type under `"nearest"` with one sample.

    Raises:
        NoSplinesError: If `mode` is a spline.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> image = tf.constant([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> box = tf.constant([0.0, 0.5, 2.0, 2.5])  # image[0:2, 0.5:2.5]
        >>> tf_impl.crop(image, box, (2, 2)).numpy().tolist()
        [[0.5, 1.5], [4.5, 5.5]]
    """
    image, boxes = as_tensor("image", image, dtypes.IMAGES), as_tensor("boxes", boxes, dtypes.POSITIONS)
    channels_last, shape = options.check_flag("channels_last", channels_last), shape_of(boxes)
    layout, size = rules.crop_layout(shape_of(image), shape, as_size("size", size), channels_last)
    ndim, samples = len(size), rules.check_samples(samples, layout, shape, size)
    options.check_rule(mode, padding, ndim)
    xy = options.check_indexing(indexing)
    compute, result = rules.blend_dtypes(image.dtype.name, boxes.dtype.name)
    owners, count, _ = got = (1, 1, *shape)[-3:]
    rule = f"boxes must have {2 * ndim} edges each, and start with the batch size of the images or with 1"
    boxes = require_shape(boxes, got, [(layout.batch, count, 2 * ndim), (1, count, 2 * ndim)], rule)
    boxes = tf.cast(require_pixels(boxes, "size", size), compute)

    # The boxes are more points of the one image, which is not copied for each.
    batch, channels, count, lengths = *values_of((layout.batch, layout.channels, count)), values_of(size)
    counts = [length * each for length, each in zip(lengths, samples, strict=True)]
    last = channels_last and layout.leading > 0
    coords = _box_coords(boxes, value_of(owners) * count, counts, xy)
    coords = reshape(coords, (value_of(owners), count * prod(counts), ndim))
    # What is averaged must not be rounded first.
    images = image if max(samples) == 1 else tf.cast(image, compute)
    images = reshape(images, (*[1] * (2 - layout.leading), *values_of(shape_of(image))))
    values = sample(images, coords, mode=mode, padding=padding, fill=fill, channels_last=last)
    if max(samples) > 1:
        before, after = (batch * count, channels) if last else (batch * channels * count, 1)
        values = tf.cast(_average(values, before, lengths, after, samples), result)
    if not last:
        values = tf.transpose(reshape(values, (batch, channels, count, prod(lengths))), (0, 2, 1, 3))
    each = values_of(layout._replace(leading=min(layout.leading, 1), points=size).result_shape)
    return reshape(values, (*(batch, count)[3 - len(shape) :], *each))
