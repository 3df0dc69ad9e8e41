"""Launches `network.cu`."""

import math
from typing import NamedTuple

import numpy as np

from handwire_kernels.arrays import F32, U8
from handwire_kernels.cuda.device import Buffer, Device, Function, Stream, blocks_for
from handwire_kernels.network_layout import CONVOLUTION, Network
from handwire_kernels.network_layout import CONVOLUTION_THREADS as THREADS

SOURCE = "network.cu"
MAP, STEP = "16s", "96s"  # the structs of that file, passed by value
MIN_SLICE_TERMS = 16  # of a sum, for a thread to be worth giving them
MAX_SLICE_BITS = 4
MAX_GROUP_IMAGES = 1024
MAX_GROUP_BYTES = 128 << 20


class Map(NamedTuple):
    height: int
    width: int
    pitch: int
    start: int

    @property
    def floats(self) -> int:
        return self.height * self.width * self.pitch


class CardNetwork:
    """A network's weights on the card, and its launches for the input size last given to `fit`."""

    def __init__(self, device: Device, network: Network) -> None:
        self._network = network
        self._load = device.function(SOURCE, "load_images", [*"PiPff", MAP, "P"])
        self._convolve = device.function(SOURCE, "convolve", [STEP, *"PP"])
        self._filter = device.function(SOURCE, "filter_channels", [STEP, *"PP"])
        parts = []
        for layer, (filters, biases, slopes) in zip(
            network.layers, network.layer_weights(), strict=True
        ):
            filters = _padded(filters, axis=1) if layer.kind == CONVOLUTION else filters
            parts += [
                _padded(filters, axis=0).transpose(2, 3, 1, 0),
                *map(_padded, (biases, slopes)),
            ]
        self._weights = device.upload(np.concatenate([part.ravel() for part in parts]))
        self._weight_starts = np.cumsum([0, *(part.size for part in parts[:-1])]).reshape(-1, 3)
        self.maps: list[Map] = []

    def fit(self, height: int, width: int) -> None:
        if self.maps and self.maps[0][:2] == (height, width):
            return
        maps, floats = [], 0
        for rows, columns, channels in self._network.map_shapes(height, width):
            maps.append(Map(rows, columns, 4 * blocks_for(channels, 4), floats))
            floats += maps[-1].floats
        self.maps, self.floats, self._input = maps, floats, _struct(*maps[0])
        self._launches = [self._plan(index) for index in range(len(maps) - 1)]

    def _plan(self, index: int) -> tuple[Function, int, bytes]:
        """Return a layer's kernel, blocks and `Step`: the same for any batch, as is rounding."""
        layer, target = self._network.layers[index], self.maps[index + 1]
        source, added = self.maps[layer.source], self.maps[layer.added] if layer.added else (0,) * 4
        function, threads, slice_bits = self._filter, target.floats // 4, 0
        if layer.kind == CONVOLUTION:
            slices = max(layer.side**2 * source.pitch // MIN_SLICE_TERMS, 1)
            slice_bits = min(slices.bit_length() - 1, MAX_SLICE_BITS)
            patches = blocks_for(target.height * target.width, 4) * target.pitch // 4
            function, threads = self._convolve, patches << slice_bits
        window = (layer.side, layer.stride, layer.dilation, layer.pad_top, layer.pad_left)
        options = (layer.kind, *window, layer.enlarges_added, layer.activation)
        step = _struct(*options, *source, *target, *added, *self._weight_starts[index], slice_bits)
        return function, blocks_for(threads, THREADS), step

    def launch(
        self, stream: Stream, count: int, images: int, channels: int, extra: int, maps: int
    ) -> list[int]:
        """Run on `count` images that are on the card, and return the address of each output.

        `extra` is the address of one further channel, or 0. `maps` has `floats` for each image.
        """
        low, high = self._network.input_range
        arguments = (images, channels, extra, (high - low) / 255, low, self._input, maps)
        blocks = blocks_for(self.maps[0].floats, THREADS)
        self._load.launch(stream, blocks, THREADS, *arguments, rows=count)
        for function, blocks, step in self._launches:
            function.launch(stream, blocks, THREADS, step, self._weights, maps, rows=count)
        return [maps + 4 * count * self.maps[each].start for each in self._network.outputs]


class BatchKernel:
    def __init__(self, device: Device, network: Network) -> None:
        self._network, self._card = network, CardNetwork(device, network)
        self._stream = device.stream()
        self._images, self._maps = Buffer(device, np.uint8), Buffer(device, np.float32)
        self._outputs = [Buffer(device, np.float32) for _ in network.outputs]

    def run(self, images: U8) -> list[F32]:
        network, card = self._network, self._card
        network.check_input(images)
        card.fit(*images.shape[1:3])
        results = [
            np.empty((len(images), *card.maps[each][:2], network.channels_of(each)), np.float32)
            for each in network.outputs
        ]
        size = min(max(MAX_GROUP_BYTES // (4 * card.floats), 1), MAX_GROUP_IMAGES)
        for first in range(0, len(images), size):
            for result, padded in zip(
                results, self._run(images[first : first + size]), strict=True
            ):
                result[first : first + size] = padded[..., : result.shape[3]]
        return results

    def _run(self, images: U8) -> list[F32]:
        count, stream, card = len(images), self._stream, self._card
        shapes = [(count, *card.maps[each][:3]) for each in self._network.outputs]
        outputs = [
            buffer.reserve(math.prod(shape)).reshape(shape)
            for buffer, shape in zip(self._outputs, shapes, strict=True)
        ]
        maps = self._maps.grow(count * card.floats)
        self._images.send(stream, images)
        addresses = card.launch(stream, count, self._images.address(), images.shape[3], 0, maps)
        for buffer, output, address in zip(self._outputs, outputs, addresses, strict=True):
            buffer.download(stream, 0, output.size, address)
        stream.synchronize()
        return outputs


def _padded(array: F32, axis: int = 0) -> F32:
    """Add zeros along an axis, up to a multiple of four."""
    return np.pad(array, [(0, -n % 4 * (i == axis)) for i, n in enumerate(array.shape)])


def _struct(*fields: int) -> bytes:
    return np.array(fields, np.int32).tobytes()
