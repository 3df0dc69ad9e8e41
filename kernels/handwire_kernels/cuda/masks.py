"""Launches the mask kernels: `masks.cu`, `light.cu`, the network and `edges.cu`.

Frames go up, and their logits and packed masks come down. Nothing else is copied.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from handwire_kernels.arrays import U8
from handwire_kernels.color_layout import ForestPool
from handwire_kernels.cuda.color import Fuser
from handwire_kernels.cuda.device import Buffer, Device, Function, Stream, blocks_for
from handwire_kernels.cuda.frames import CardFrames
from handwire_kernels.cuda.graphs import Graphs
from handwire_kernels.cuda.network import MAX_GROUP_BYTES, CardNetwork
from handwire_kernels.mask_layout import (
    CELLS_ACROSS,
    CELLS_DOWN,
    INPUT_HEIGHT,
    INPUT_WIDTH,
    LOGITS,
    MaskMaps,
    words_in,
)
from handwire_kernels.network_layout import Network

THREADS = 256
INPUT_PIXELS = INPUT_HEIGHT * INPUT_WIDTH
CELLS = CELLS_DOWN * CELLS_ACROSS
# Frames go through in groups, so that they share the cost of the launches.
MAX_GROUP_FRAMES = 16


class FrameKernel:
    def __init__(
        self, device: Device, frames: CardFrames, network: Network, pool: ForestPool | None
    ) -> None:
        self._network = CardNetwork(device, network)
        self._network.fit(INPUT_HEIGHT, INPUT_WIDTH)
        hinter = _Hinter(device, pool) if pool else None
        self._lanes = [_Lane(device, frames, self._network, hinter) for _ in range(2)]

    def segment(self, frames: Sequence[U8]) -> Iterator[MaskMaps]:
        """Yield each frame's maps. The card works on one group while the caller reads the last."""
        if not len(frames):
            return
        frame_bytes = frames[0].nbytes + 4 * self._network.floats
        size = min(max(MAX_GROUP_BYTES // frame_bytes, 1), MAX_GROUP_FRAMES)
        lanes = cycle(self._lanes)
        ahead = next(lanes)
        ahead.start(frames[:size])
        for first in range(size, len(frames), size):
            behind, ahead = ahead, next(lanes)
            ahead.start(frames[first : first + size])
            yield from behind.finish()
        yield from ahead.finish()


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

    def __init__(
        self, device: Device, on_card: CardFrames, network: CardNetwork, hinter: _Hinter | None
    ) -> None:
        self._on_card, self._network, self._hinter = on_card, network, hinter
        self._shrink = device.function("masks.cu", "shrink", "PiiP")
        self._read_cells = device.function("edges.cu", "read_cells", "PiPPP")
        self._refine = device.function("edges.cu", "refine", "PiiPPiP")
        self._stream = device.stream()
        self._bgr = Buffer(device, np.uint8)
        self._logits, self._hand_bits = Buffer(device, np.float32), Buffer(device, np.uint64)
        self._shrunk, self._choices, self._hints, self._maps, self._lines = (
            Buffer(device, np.uint8) for _ in range(5)
        )
        # The other buffers hold as many frames as the logits do, and so grow when that does.
        self._graphs = Graphs(device, self._stream, [self._bgr, self._logits, self._hand_bits])
        self._frames: Sequence[U8] = ()  # those on their way, which must stay alive

    def start(self, frames: Sequence[U8]) -> None:
        stream, count = self._stream, len(frames)
        if len(self._frames):  # an earlier caller gave up, and its copies may still be running
            stream.synchronize()
        self._frames = frames
        height, width, _ = frames[0].shape
        self._on_card.note(self._bgr, ())
        self._bgr.grow(count * frames[0].size)
        for index, frame in enumerate(frames):
            self._bgr.send(stream, frame, index * frame.size)
        self._shrunk.grow(count * 3 * INPUT_PIXELS)
        if self._hinter:
            self._hints.grow(count * INPUT_PIXELS)
            self._choices.grow(count * self._hinter.choice_bytes)
        self._maps.grow(count * 4 * self._network.floats)
        self._lines.grow(count * CELLS * 16)
        logits = self._logits.reserve(count * LOGITS * CELLS)
        hand_bits = self._hand_bits.reserve(count * height * words_in(width))
        self._graphs.launch((count, width, height), lambda: self._enqueue(count, width, height))
        self._results = map(
            MaskMaps,
            logits.reshape(count, LOGITS, CELLS_DOWN, CELLS_ACROSS),
            hand_bits.reshape(count, height, -1),
        )

    def _enqueue(self, count: int, width: int, height: int) -> None:
        stream, shrunk, hints = self._stream, self._shrunk.address(), 0
        bgr = (self._bgr.address(), width, height)
        _launch(self._shrink, stream, count, 3 * INPUT_PIXELS, *bgr, shrunk)
        if self._hinter:
            hints = self._hints.address()
            self._hinter.launch(stream, count, shrunk, self._choices.address(), hints)

        cells = (self._logits.address(), self._lines.address())
        [answers] = self._network.launch(stream, count, shrunk, 3, hints, self._maps.address())
        pitch = self._network.maps[-1].pitch
        _launch(self._read_cells, stream, count, CELLS, answers, pitch, shrunk, *cells)

        row_bytes = 8 * words_in(width)
        mask = (row_bytes, self._hand_bits.address())
        _launch(self._refine, stream, count, height * row_bytes, *bgr, *cells, *mask)
        self._logits.download(stream, 0, count * LOGITS * CELLS)
        self._hand_bits.download(stream, 0, count * height * words_in(width))

    def finish(self) -> Iterator[MaskMaps]:
        self._stream.synchronize()
        self._on_card.note(self._bgr, self._frames)
        self._frames = ()
        return self._results


def _launch(function: Function, stream: Stream, frames: int, items: int, *arguments: int) -> None:
    """Launch a thread for each item of each frame."""
    function.launch(stream, blocks_for(items, THREADS), THREADS, *arguments, rows=frames)
