"""Launches the context stage: `context.cu`, `light.cu` and `edges.cu`.

Frames go up, and their logits and packed masks come down. Nothing else is copied.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from handwire_kernels.arrays import U8
from handwire_kernels.color_layout import ForestPool
from handwire_kernels.context_layout import (
    CELLS_ACROSS,
    CELLS_DOWN,
    CONVOLUTION_THREADS,
    INPUT_HEIGHT,
    INPUT_WIDTH,
    LANES,
    LOGITS,
    ContextMaps,
    ContextNetwork,
    plan,
    words_in,
)
from handwire_kernels.cuda.color import Fuser
from handwire_kernels.cuda.device import Buffer, Device, Function, Scratch, Stream, blocks_for

THREADS = 256
INPUT_PIXELS = INPUT_HEIGHT * INPUT_WIDTH
CELLS = CELLS_DOWN * CELLS_ACROSS
# Frames go through in groups, so that they share the cost of the launches.
MAX_GROUP_FRAMES = 16
MAX_GROUP_BYTES = 128 << 20
MIN_SLICE_TERMS = 16  # of a sum, for a thread to be worth giving them
MAX_SLICE_BITS = 4


class FrameKernel:
    def __init__(self, device: Device, network: ContextNetwork, pool: ForestPool | None) -> None:
        self._network = _Network(device, network)
        hinter = _Hinter(device, pool) if pool else None
        self._lanes = [_Lane(device, self._network, hinter) for _ in range(2)]

    def segment(self, frames: Sequence[U8]) -> Iterator[ContextMaps]:
        """One group is copied and computed while the caller reads the one before."""
        if not len(frames):
            return
        frame_bytes = frames[0].nbytes + 4 * self._network.map_floats
        size = min(max(MAX_GROUP_BYTES // frame_bytes, 1), MAX_GROUP_FRAMES)
        lanes = cycle(self._lanes)
        ahead = next(lanes)
        ahead.start(frames[:size])
        for first in range(size, len(frames), size):
            behind, ahead = ahead, next(lanes)
            ahead.start(frames[first : first + size])
            yield from behind.finish()
        yield from ahead.finish()


class _Network:
    """Its weights on the card, which the lanes share, and its launches."""

    def __init__(self, device: Device, network: ContextNetwork) -> None:
        self._normalise = device.function("context.cu", "normalise", "PPiP")
        self._convolve = device.function("context.cu", "convolve", "PiiPiP")
        self._read_cells = device.function("edges.cu", "read_cells", "PiiiPPP")
        steps, self.map_floats = plan(network.layers)
        self._steps, self._weights = device.upload(steps), device.upload(network.weights)
        self._schedule = [_schedule(step) for step in steps]
        self._last = steps[["target", "target_row", "channels"]][-1].tolist()

    def launch(
        self,
        stream: Stream,
        frames: int,
        shrunk: int,
        hints: int,
        maps: int,
        logits: int,
        lines: int,
    ) -> None:
        floats = self.map_floats
        _launch(self._normalise, stream, frames, INPUT_PIXELS, shrunk, hints, floats, maps)
        for index, (blocks, slice_bits) in enumerate(self._schedule):
            arguments = (self._steps, index, slice_bits, self._weights, floats, maps)
            self._convolve.launch(stream, blocks, CONVOLUTION_THREADS, *arguments, rows=frames)
        start, row, channels = self._last
        answers = (maps + 4 * start, floats, row, channels)
        _launch(self._read_cells, stream, frames, CELLS, *answers, shrunk, logits, lines)


def _schedule(step: Any) -> tuple[int, int]:
    """A layer's blocks and `slice_bits`. Neither depends on the batch, so nor does rounding."""
    terms = int(step["side"] ** 2 * step["inputs"])
    slice_bits = min(max(terms // MIN_SLICE_TERMS, 1).bit_length() - 1, MAX_SLICE_BITS)
    patches = int(step["height"] * step["width"] // 4 * step["channels"] // LANES)
    return blocks_for(4 * patches << slice_bits, CONVOLUTION_THREADS), slice_bits


class _Hinter:
    """The forests on the card. It chooses among them for each shrunk frame, and fuses them."""

    def __init__(self, device: Device, pool: ForestPool) -> None:
        self._choose = device.function("light.cu", "choose_forests", "PPiPiP")
        self._fuser = Fuser(device, pool.tables)
        self._forests, self._chosen = len(pool.histograms), len(pool.weights)
        self._histograms = device.upload(pool.histograms.astype(np.float32))
        self._weights = device.upload(pool.weights)
        self.choice_bytes = 8 * self._chosen

    def launch(self, stream: Stream, frames: int, shrunk: int, choices: int, hints: int) -> None:
        arguments = (shrunk, self._histograms, self._forests, self._weights, self._chosen, choices)
        self._choose.launch(
            stream, 1, THREADS, *arguments, rows=frames, shared_bytes=4 * self._forests
        )
        for frame in range(frames):
            choice, first = choices + frame * self.choice_bytes, frame * INPUT_PIXELS
            self._fuser.launch(
                stream, shrunk + 3 * first, INPUT_PIXELS, choice, self._chosen, hints + first
            )


class _Lane:
    """A stream and all that it writes, so that no two streams need to wait for each other."""

    def __init__(self, device: Device, network: _Network, hinter: _Hinter | None) -> None:
        self._network, self._hinter = network, hinter
        self._shrink = device.function("context.cu", "shrink", "PiiP")
        self._refine = device.function("edges.cu", "refine", "PiiPPiP")
        self._stream = device.stream()
        self._bgr = Buffer(device, np.uint8)
        self._logits, self._hand_bits = Buffer(device, np.float32), Buffer(device, np.uint64)
        self._shrunk, self._choices, self._hints, self._maps, self._lines = (
            Scratch(device) for _ in range(5)
        )
        self._frames: Sequence[U8] = ()  # those on their way, which must stay alive

    def start(self, frames: Sequence[U8]) -> None:
        stream, count = self._stream, len(frames)
        if len(self._frames):  # an earlier caller gave up, and its copies may still be running
            stream.synchronize()
        self._frames = frames
        height, width, _ = frames[0].shape
        self._bgr.grow(count * frames[0].size)
        for index, frame in enumerate(frames):
            self._bgr.send(stream, frame, index * frame.size)
        bgr = (self._bgr.address(), width, height)

        shrunk = self._shrunk.reserve(count * 3 * INPUT_PIXELS)
        _launch(self._shrink, stream, count, 3 * INPUT_PIXELS, *bgr, shrunk)
        hints = 0
        if self._hinter:
            hints = self._hints.reserve(count * INPUT_PIXELS)
            choices = self._choices.reserve(count * self._hinter.choice_bytes)
            self._hinter.launch(stream, count, shrunk, choices, hints)

        logits = self._logits.reserve(count * LOGITS * CELLS)
        cells = (self._logits.address(), self._lines.reserve(count * CELLS * 16))
        maps = self._maps.reserve(count * 4 * self._network.map_floats)  # its borders stay zero
        self._network.launch(stream, count, shrunk, hints, maps, *cells)

        row_bytes = 8 * words_in(width)
        hand_bits = self._hand_bits.reserve(count * height * words_in(width))
        mask = (row_bytes, self._hand_bits.address())
        _launch(self._refine, stream, count, height * row_bytes, *bgr, *cells, *mask)
        self._logits.download(stream, 0, len(logits))
        self._hand_bits.download(stream, 0, len(hand_bits))
        self._results = map(
            ContextMaps,
            logits.reshape(count, LOGITS, CELLS_DOWN, CELLS_ACROSS),
            hand_bits.reshape(count, height, -1),
        )

    def finish(self) -> Iterator[ContextMaps]:
        self._stream.synchronize()
        self._frames = ()
        return self._results


def _launch(function: Function, stream: Stream, frames: int, items: int, *arguments: int) -> None:
    """A thread for each item of each frame."""
    function.launch(stream, blocks_for(items, THREADS), THREADS, *arguments, rows=frames)
