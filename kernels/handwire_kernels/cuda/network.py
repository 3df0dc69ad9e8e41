"""Launches `network.cu`, and `crops.cu` before it."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from handwire_kernels.arrays import F32, U8
from handwire_kernels.crop_layout import Warp
from handwire_kernels.cuda.device import Buffer, Device, Function, Stream, blocks_for
from handwire_kernels.cuda.frames import CardFrames
from handwire_kernels.cuda.graphs import Graphs
from handwire_kernels.network_layout import CONVOLUTION, Network
from handwire_kernels.network_layout import CONVOLUTION_THREADS as THREADS

SOURCE = "network.cu"
MAP, STEP = "16s", "96s"  # the structs of that file, passed by value
MIN_SLICE_TERMS = 16  # of a sum, for a thread to be worth giving them
MAX_SLICE_BITS = 4
MAX_GROUP_IMAGES = 1024
MAX_GROUP_BYTES = 128 << 20
WARP = struct.Struct("P2i6f4i")  # as in `crops.cu`
KEPT_PLANS = 8


class Map(NamedTuple):
    height: int
    width: int
    pitch: int
    start: int

    @property
    def floats(self) -> int:
        return self.height * self.width * self.pitch


_Launch = tuple[Function, int, bytes]  # a layer's kernel, its blocks and its `Step`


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
        self._plans: dict[tuple[int, int], tuple[list[Map], list[_Launch]]] = {}

    def fit(self, height: int, width: int) -> None:
        if (height, width) not in self._plans:
            maps, floats = [], 0
            for rows, columns, channels in self._network.map_shapes(height, width):
                maps.append(Map(rows, columns, 4 * blocks_for(channels, 4), floats))
                floats += maps[-1].floats
            if len(self._plans) == KEPT_PLANS:
                self._plans.clear()
            self._plans[height, width] = maps, [self._plan(maps, i) for i in range(len(maps) - 1)]
        self.maps, self._launches = self._plans[height, width]
        self.floats = self.maps[-1].start + self.maps[-1].floats

    def _plan(self, maps: list[Map], index: int) -> _Launch:
        """Return a layer's launch. It is the same for any batch, so that rounding is too."""
        layer, target = self._network.layers[index], maps[index + 1]
        source, added = maps[layer.source], maps[layer.added] if layer.added else (0,) * 4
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
        arguments = (images, channels, extra, (high - low) / 255, low, _struct(*self.maps[0]), maps)
        blocks = blocks_for(self.maps[0].floats, THREADS)
        self._load.launch(stream, blocks, THREADS, *arguments, rows=count)
        for function, blocks, step in self._launches:
            function.launch(stream, blocks, THREADS, step, self._weights, maps, rows=count)
        return [maps + 4 * count * self.maps[each].start for each in self._network.outputs]


class BatchKernel:
    def __init__(self, device: Device, frames: CardFrames, network: Network) -> None:
        self._frames, self._network, self._card = frames, network, CardNetwork(device, network)
        self._cut = device.function("crops.cu", "cut_crops", "PiP")
        self._stream = device.stream()
        self._images, self._crop_inputs = Buffer(device, np.uint8), Buffer(device, np.uint8)
        self._maps = Buffer(device, np.float32)
        self._outputs = [Buffer(device, np.float32) for _ in network.outputs]
        buffers = [self._images, self._crop_inputs, self._maps, *self._outputs]
        self._graphs = Graphs(device, self._stream, buffers)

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
            group = images[first : first + size]
            self._images.send(self._stream, group)
            for result, output in zip(results, self._run(len(group), None), strict=True):
                result[first : first + size] = output
        return results

    def run_crops(
        self, bgr: U8, warps: Sequence[Warp], extras: Sequence[U8] = ()
    ) -> list[list[F32]]:
        if not warps:
            return []
        count, pixels = len(warps), warps[0].pixels
        self._network.check_input(np.empty((0, pixels, pixels, 3 + bool(extras)), np.uint8))
        self._card.fit(pixels, pixels)
        frame = (self._frames.address_of(bgr, self._stream), bgr.shape[1], bgr.shape[0])
        # All that differs from one frame to the next goes up in one piece, inside the graph.
        parts = [WARP.pack(*frame, *warp.matrix.flat, *warp[2:], 0) for warp in warps]
        inputs = b"".join(parts + [extra.tobytes() for extra in extras])
        self._crop_inputs.reserve(len(inputs))[:] = np.frombuffer(inputs, np.uint8)
        crops = self._images.grow(count * pixels * pixels * 3)

        def cut() -> None:
            self._crop_inputs.upload(self._stream, 0, len(inputs))
            arguments = (self._crop_inputs.address(), pixels, crops)
            blocks = blocks_for(pixels * pixels, THREADS)
            self._cut.launch(self._stream, blocks, THREADS, *arguments, rows=count)

        outputs = self._run(count, cut)
        return [[output[i : i + 1].copy() for output in outputs] for i in range(count)]

    def _run(self, count: int, cut: Callable[[], None] | None) -> list[F32]:
        """Run on the images on the card, or on those that `cut` makes. The results are views."""
        network, stream, card = self._network, self._stream, self._card
        shapes = [(count, *card.maps[each][:3]) for each in network.outputs]
        outputs = [
            buffer.reserve(math.prod(shape)).reshape(shape)
            for buffer, shape in zip(self._outputs, shapes, strict=True)
        ]
        maps = self._maps.grow(count * card.floats)

        def enqueue() -> None:
            channels, extra = network.input_channels, 0
            if cut:
                cut()
                if channels > 3:
                    channels, extra = 3, self._crop_inputs.address(count * WARP.size)
            addresses = card.launch(stream, count, self._images.address(), channels, extra, maps)
            for buffer, output, address in zip(self._outputs, outputs, addresses, strict=True):
                buffer.download(stream, 0, output.size, address)

        self._graphs.launch((count, card.maps[0], bool(cut)), enqueue)
        stream.synchronize()
        return [
            output[..., : network.channels_of(each)]
            for output, each in zip(outputs, network.outputs, strict=True)
        ]


def _padded(array: F32, axis: int = 0) -> F32:
    """Add zeros along an axis, up to a multiple of four."""
    return np.pad(array, [(0, -n % 4 * (i == axis)) for i, n in enumerate(array.shape)])


def _struct(*fields: int) -> bytes:
    return np.array(fields, np.int32).tobytes()
