"""Each operation that is evaluated point by point, in terms of the sampler and the prefilter."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from crosscheck._engine.oracle import programs
from crosscheck._engine.oracle.prefilter import Prefilter
from crosscheck._engine.oracle.sampling import Names, Sampling, from_planes, to_planes
from crosscheck._frameworks.base import Arrays
from gridtruth import options, shapes
from gridtruth.shapes import Layout


class Lifted(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def value(self) -> np.ndarray: ...
    def pull_back(self, rows: np.ndarray) -> Arrays: ...
    def push_forward(self, tangents: Arrays) -> np.ndarray: ...
    def second(self, cotangent: np.ndarray, tangents: Arrays) -> Arrays: ...


def lift(name: str, arguments: Mapping[str, Any]) -> Lifted:
    get, channels_last = arguments.get, arguments.get("channels_last", False)
    if name == "spline_filter":
        image = arguments["image"]
        layout = shapes.filter_layout(image.shape, arguments["ndim"], channels_last)
        paddings = options.check_filter_rule(arguments["mode"], arguments["padding"], len(layout.size))
        return _Filtering(image, layout, Prefilter(arguments["mode"], paddings, layout))
    if name == "grid_sample":
        layout = shapes.grid_sample_layout(arguments["input"].shape, arguments["grid"].shape, channels_last)
        mode, corners = options.GRID_SAMPLE_KERNELS[get("mode", "bilinear")], bool(get("align_corners"))
        padding = options.grid_sample_padding(get("padding_mode", "zeros"), corners)
        move = partial(programs.torch_positions, kernel=mode, padding=padding, corners=corners)
        return Sampling(arguments, Names("input", "grid"), layout, mode, padding, reverse=True, move=move)
    if name == "map_coordinates":
        layout = shapes.map_coordinates_layout(arguments["input"].shape, arguments["coordinates"].shape)
        mode, edge = options.MAP_COORDINATES_KERNELS[get("order", 3)], get("mode", "constant")
        move, names = (
            partial(programs.scipy_positions, kernel=mode, mode=edge),
            Names("input", "coordinates", "cval"),
        )
        padding = programs.scipy_padding(edge)
        return Sampling(arguments, names, layout, mode, padding, components_first=True, move=move)
    if name == "splat":
        return _Splatting(arguments)
    layout = shapes.sample_layout(arguments["image"].shape, arguments["coords"].shape, channels_last)
    rule, xy = (get("mode", "linear"), get("padding", "zeros")), get("indexing") == "xy"
    return Sampling(arguments, Names("image", "coords"), layout, *rule, reverse=xy, slopes=name != "sample")


@dataclass(frozen=True)
class _Filtering:
    image: np.ndarray
    layout: Layout
    prefilter: Prefilter
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.shape

    def value(self) -> np.ndarray:
        return self.push_forward({"image": self.image})

    def pull_back(self, rows: np.ndarray) -> Arrays:
        planes = self.prefilter.transpose(np.stack([to_planes(row, self.layout) for row in rows]))[0]
        return {"image": from_planes(planes, self.layout, self.shape)}

    def push_forward(self, tangents: Arrays) -> np.ndarray:
        planes = self.prefilter.apply(to_planes(tangents["image"], self.layout), np.zeros(1))
        return from_planes(planes[None], self.layout, self.shape)[0]

    def second(self, cotangent: np.ndarray, tangents: Arrays) -> Arrays:
        return {"image": np.zeros(self.shape)}


class _Splatting:
    """`splat(values)` is the gradient of `sum(values * sample(image))`, so its derivatives are `sample`'s."""

    dtype = np.dtype(np.float64)

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._arguments, self._values, self.shape = arguments, arguments["values"], tuple(arguments["shape"])
        self._of_zeros = self._sampling(np.zeros(self.shape))

    def value(self) -> np.ndarray:
        return self._of_zeros.pull_back(self._values[None])["image"][0]

    def pull_back(self, rows: np.ndarray) -> Arrays:
        sampled, slopes = self._of_zeros.of_images(rows)
        coords = [self._of_zeros.to_coords(self._values.reshape(-1, 1) * row) for row in slopes]
        return {
            "values": sampled.reshape(len(rows), *self._values.shape),
            "coords": np.asarray(coords, np.float64),
        }

    def push_forward(self, tangents: Arrays) -> np.ndarray:
        return self._moved(self._of_zeros, tangents)["image"]

    def second(self, cotangent: np.ndarray, tangents: Arrays) -> Arrays:
        sampling = self._sampling(cotangent)
        values = sampling.push_forward({name: tangents[name] for name in tangents if name == "coords"})
        return {"values": values, "coords": self._moved(sampling, tangents)["coords"]}

    def _sampling(self, image: np.ndarray) -> Sampling:
        sampling = lift("sample", {**self._arguments, "image": image})
        assert isinstance(sampling, Sampling)
        return sampling

    def _moved(self, sampling: Sampling, tangents: Arrays) -> Arrays:
        """The derivative along `tangents` of the gradients of `sum(values * sampling)`."""
        linear = sampling.pull_back(tangents.get("values", np.zeros(self._values.shape))[None])
        curved = sampling.second(
            self._values, {name: tangents[name] for name in tangents if name == "coords"}
        )
        return {name: linear[name][0] + curved[name] for name in linear}
