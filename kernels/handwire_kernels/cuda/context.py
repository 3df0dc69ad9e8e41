"""Launches `context.cu`."""

import numpy as np

from handwire_kernels.arrays import U8
from handwire_kernels.context_layout import (
    ANSWERS,
    CELLS_ACROSS,
    CELLS_DOWN,
    INPUT_HEIGHT,
    INPUT_WIDTH,
    ContextMaps,
    ContextNetwork,
    plan,
)
from handwire_kernels.cuda.device import Buffer, Device, Function, blocks_for

SOURCE = "context.cu"
THREADS = 128
INPUT_PIXELS = INPUT_HEIGHT * INPUT_WIDTH
CELLS = CELLS_DOWN * CELLS_ACROSS


class NetworkKernel:
    def __init__(self, device: Device, network: ContextNetwork) -> None:
        self._shrink = device.function(SOURCE, "shrink", "PiiP")
        self._normalise = device.function(SOURCE, "normalise", "PPP")
        self._convolve = device.function(SOURCE, "convolve", "PiPP")
        self._read_cells = device.function(SOURCE, "read_cells", "PiPPP")
        self._refine = device.function(SOURCE, "refine", "PiiPPP")
        steps, floats = plan(network.layers)
        self._outputs = (steps["height"] * steps["width"] * steps["channels"]).tolist()
        self._steps, self._weights = device.upload(steps), device.upload(network.weights)
        self._maps = device.upload(np.zeros(floats, np.float32))
        self._lines = device.allocate(CELLS * 4 * 4)
        self._stream = device.stream()
        self._bgr, self._shrunk, self._hint, self._is_hand = (
            Buffer(device, np.uint8) for _ in range(4)
        )
        self._cells = Buffer(device, np.float32)

    def load(self, bgr: U8) -> None:
        self._stream.synchronize()  # the last upload may still be reading the pinned buffer
        self._height, self._width, _ = bgr.shape
        self._bgr.send(self._stream, bgr)
        self._shrunk.reserve(3 * INPUT_PIXELS)
        frame = (self._bgr.address(), self._width, self._height)
        self._launch(self._shrink, 3 * INPUT_PIXELS, *frame, self._shrunk.address())

    def shrunk(self) -> U8:
        self._shrunk.download(self._stream, 0, 3 * INPUT_PIXELS)
        self._stream.synchronize()
        return np.array(self._shrunk.host).reshape(INPUT_HEIGHT, INPUT_WIDTH, 3)

    def segment(self, hint: U8 | None) -> ContextMaps:
        stream, height, width = self._stream, self._height, self._width
        cells, is_hand = self._cells.reserve(CELLS * ANSWERS), self._is_hand.reserve(height * width)
        if hint is not None:
            self._hint.send(stream, hint)
        hint_address = 0 if hint is None else self._hint.address()
        self._launch(
            self._normalise, INPUT_PIXELS, self._shrunk.address(), hint_address, self._maps
        )
        for index, outputs in enumerate(self._outputs):
            self._launch(self._convolve, outputs, self._steps, index, self._weights, self._maps)
        answers = (self._cells.address(), self._lines)
        last = len(self._outputs) - 1
        self._launch(self._read_cells, CELLS, self._steps, last, self._maps, *answers)
        self._cells.download(stream, 0, len(cells))
        self._launch(
            self._refine,
            len(is_hand),
            self._bgr.address(),
            width,
            height,
            *answers,
            self._is_hand.address(),
        )
        self._is_hand.download(stream, 0, len(is_hand))
        stream.synchronize()
        return ContextMaps(
            cells.reshape(CELLS_DOWN, CELLS_ACROSS, ANSWERS), is_hand.reshape(height, width)
        )

    def _launch(self, function: Function, items: int, *arguments: float) -> None:
        function.launch(self._stream, blocks_for(items, THREADS), THREADS, *arguments)
