"""Convolutional networks as plain data: a list of layers and one flat array of weights.

Map 0 is the input, and map i + 1 is the output of layer i. No size is fixed, so a network takes
any image on which its layers fit together. Kernels trust a network that has passed `check`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from handwire_kernels.arrays import F32, Array

# Kinds of layer. All but the first keep the number of channels.
CONVOLUTION = 0  # with a side of 1, after a GLOBAL_MEAN, it is a dense layer
DEPTHWISE = 1  # a convolution of each channel alone
MAX_POOL = 2  # with a side of 1 it copies, which gives a layer that only adds or activates
GLOBAL_MEAN = 3
ENLARGE = 4  # twice as high and wide: bilinear, with pixel centres at half steps

# Activations.
LINEAR = 0
RELU = 1
RELU6 = 2
PRELU = 3

MAX_LAYERS = 512
MAX_CHANNELS = 4096
MAX_WINDOW = 64  # the limit on a layer's side, stride and dilation
MAX_WEIGHT = 1e4
MAX_MAP_FLOATS = 1 << 28  # of all the maps of one image
CONVOLUTION_THREADS = 128  # in a block on a GPU

Shape = tuple[int, int, int]  # height, width, channels


class NetworkError(ValueError):
    """A network is impossible, or does not fit its input. The message is one line."""


class Layer(NamedTuple):
    """Computes `activation(kind(source) + added)`."""

    kind: int
    source: int  # the map that it reads
    channels: int  # of its output
    side: int = 1
    stride: int = 1
    dilation: int = 1
    pad_top: int = 0  # a convolution pads with zeros, and a pool ignores its padding
    pad_left: int = 0
    pad_bottom: int = 0
    pad_right: int = 0
    added: int = 0  # a map, or 0 for none. If it has fewer channels, it is added to the first ones
    enlarges_added: int = 0  # 1 if the added map is half the size, and is enlarged first
    activation: int = LINEAR

    @property
    def padding(self) -> tuple[int, int, int, int]:
        return self.pad_top, self.pad_left, self.pad_bottom, self.pad_right


class LayerWeights(NamedTuple):
    """A layer's part of the weights, in this order. What a layer does not use is empty."""

    filters: F32  # (channels, inputs, side, side), as in PyTorch; depthwise, `inputs` is 1
    biases: F32  # (channels,)
    slopes: F32  # (channels,) for PRELU


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]
    weights: F32  # the `LayerWeights` of each layer in turn, flat
    outputs: tuple[int, ...]  # the maps that it returns
    input_channels: int = 3
    input_range: tuple[float, float] = (0.0, 1.0)  # what the bytes 0 and 255 become in map 0

    def check(self) -> Self:
        """Return the network, or raise `NetworkError` if running it would be unsafe."""
        _require(1 <= len(self.layers) <= MAX_LAYERS, f"a network has 1 to {MAX_LAYERS} layers")
        _require(1 <= self.input_channels <= MAX_CHANNELS, "the network's input is impossible")
        for index, layer in enumerate(self.layers):
            _require(self._is_possible(index, layer), f"layer {index} of the network is impossible")
        _require(
            self.outputs and all(1 <= output <= len(self.layers) for output in self.outputs),
            "an output of the network is not one of its maps",
        )
        count = sum(map(math.prod, self._weight_shapes()))
        _require(self.weights.shape == (count,), "the network has the wrong number of weights")
        _require(
            np.abs(np.append(self.weights, self.input_range)).max() <= MAX_WEIGHT,
            "the network's weights are out of range",
        )
        return self

    def _is_possible(self, index: int, layer: Layer) -> bool:
        return (
            CONVOLUTION <= layer.kind <= ENLARGE
            and LINEAR <= layer.activation <= PRELU
            and 0 <= layer.source <= index
            and 0 <= layer.added <= index
            and 0 <= layer.enlarges_added <= bool(layer.added)
            and 1 <= layer.channels <= MAX_CHANNELS
            and (layer.kind == CONVOLUTION or layer.channels == self.channels_of(layer.source))
            and (not layer.added or self.channels_of(layer.added) <= layer.channels)
            and all(1 <= each <= MAX_WINDOW for each in (layer.side, layer.stride, layer.dilation))
            and all(0 <= pad <= (layer.side - 1) * layer.dilation for pad in layer.padding)
            and (layer.kind < MAX_POOL or layer.dilation == 1)
            and (layer.kind < GLOBAL_MEAN or layer.side == layer.stride == 1)
        )

    def channels_of(self, map_index: int) -> int:
        return self.layers[map_index - 1].channels if map_index else self.input_channels

    def _weight_shapes(self) -> list[tuple[int, ...]]:
        shapes: list[tuple[int, ...]] = []
        for layer in self.layers:
            filters = layer.channels if layer.kind in (CONVOLUTION, DEPTHWISE) else 0
            inputs = self.channels_of(layer.source) if layer.kind == CONVOLUTION else 1
            slopes = layer.channels if layer.activation == PRELU else 0
            shapes += [(filters, inputs, layer.side, layer.side), (filters,), (slopes,)]
        return shapes

    def layer_weights(self) -> list[LayerWeights]:
        """Return views of `weights`, one set for each layer."""
        shapes = self._weight_shapes()
        flat = np.split(self.weights, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        parts = [part.reshape(shape) for part, shape in zip(flat, shapes, strict=True)]
        return [LayerWeights(*parts[first : first + 3]) for first in range(0, len(parts), 3)]

    def map_shapes(self, height: int, width: int) -> list[Shape]:
        """Return the shape of every map for an input of this size, or raise `NetworkError`."""
        shapes = [(height, width, self.input_channels)]
        for index, layer in enumerate(self.layers):
            size = _output_size(layer, shapes[layer.source])
            added = tuple(side << layer.enlarges_added for side in shapes[layer.added][:2])
            _require(
                min(height, width, *size) > 0 and (not layer.added or added == size),
                f"layer {index} of the network does not fit an input of {width}x{height}",
            )
            shapes.append((*size, layer.channels))
        _require(
            sum(map(math.prod, shapes)) <= MAX_MAP_FLOATS,
            f"the network needs over {MAX_MAP_FLOATS >> 18} MiB for an input of {width}x{height}",
        )
        return shapes

    def check_input(self, images: Array) -> None:
        _require(
            images.dtype == np.uint8 and images.shape[3:] == (self.input_channels,),
            f"the network takes bytes of shape (images, height, width, {self.input_channels})",
        )

    def products(self, height: int, width: int) -> int:
        """Return the number of multiply-adds that one image of this size takes."""
        sizes = zip(self.map_shapes(height, width)[1:], self.layer_weights(), strict=True)
        return sum(rows * columns * part.filters.size for (rows, columns, _), part in sizes)

    def to_arrays(self, name: str, weight_type: DTypeLike = np.float32) -> dict[str, Array]:
        """Return the arrays for a model file. Weights of `np.float16` take half the room."""
        return {
            f"{name}.layers": np.array(self.layers, np.int32),
            f"{name}.weights": self.weights.astype(weight_type),
            f"{name}.outputs": np.array(self.outputs, np.int32),
            f"{name}.input_channels": np.array(self.input_channels, np.int32),
            f"{name}.input_range": np.array(self.input_range, np.float32),
        }

    @classmethod
    def from_arrays(cls, name: str, arrays: Mapping[str, Array]) -> Self:
        """Read and check what `to_arrays` wrote. The arrays may come from any file."""

        def read(field: str, kind: str, has_shape: Callable[[tuple[int, ...]], bool]) -> Array:
            array = arrays.get(f"{name}.{field}")
            if array is None or array.dtype.kind != kind or not has_shape(array.shape):
                raise NetworkError(f"the array '{name}.{field}' is missing or has the wrong shape")
            return array

        table = read("layers", "i", lambda shape: shape[1:] == (len(Layer._fields),))
        low, high = read("input_range", "f", lambda shape: shape == (2,)).tolist()
        outputs = read("outputs", "i", lambda shape: len(shape) == 1 and shape[0] <= MAX_LAYERS)
        return cls(
            tuple(Layer(*row) for row in table[: MAX_LAYERS + 1].tolist()),
            read("weights", "f", lambda shape: len(shape) == 1).astype(np.float32),
            tuple(outputs.tolist()),
            int(read("input_channels", "i", lambda shape: shape == ())),
            (low, high),
        ).check()


def _output_size(layer: Layer, source: Shape) -> tuple[int, int]:
    height, width, _ = source
    if layer.kind == GLOBAL_MEAN:
        return 1, 1
    if layer.kind == ENLARGE:
        return 2 * height, 2 * width
    window = (layer.side - 1) * layer.dilation + 1
    return (
        (height + layer.pad_top + layer.pad_bottom - window) // layer.stride + 1,
        (width + layer.pad_left + layer.pad_right - window) // layer.stride + 1,
    )


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise NetworkError(problem)
