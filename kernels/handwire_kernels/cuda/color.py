"""Launches `color_tables.cu`."""

import numpy as np

from handwire_kernels.arrays import I32, U8, U32
from handwire_kernels.color_layout import ColorTables
from handwire_kernels.cuda.device import Buffer, Device, Stream, blocks_for

SOURCE = "color_tables.cu"
THREADS = 256
STRIP_PIXELS = 1 << 18  # while the host stages one strip, the card takes the one before


class Fuser:
    """The tables on the card."""

    def __init__(self, device: Device, tables: ColorTables) -> None:
        self._function = device.function(SOURCE, "fuse_tables", "PiPPPPiP")
        self._tables = [
            device.upload(array) for array in (tables.lab_of_bgr, tables.column_of, tables.columns)
        ]

    def launch(
        self, stream: Stream, bgr: int, pixels: int, choice: int, chosen: int, probability: int
    ) -> None:
        """Fuse a multiple of four pixels. `choice` is the address of (forest, weight) pairs."""
        quads = pixels // 4
        arguments = (bgr, quads, *self._tables, choice, chosen, probability)
        self._function.launch(stream, blocks_for(quads, THREADS), THREADS, *arguments)


class TableKernel:
    def __init__(self, device: Device, tables: ColorTables) -> None:
        self._fuser = Fuser(device, tables)
        self.streams = [device.stream(), device.stream()]
        self._bgr = Buffer(device, np.uint8)
        self._probability = Buffer(device, np.uint8)
        self._choice = Buffer(device, np.uint32)
        self._chosen = b""

    def fuse(self, bgr: U8, forests: I32, weights: U32) -> U8:
        self._choose(forests, weights)
        pixels = bgr.shape[0] * bgr.shape[1]
        padded = 4 * blocks_for(pixels, 4)
        staged, probability = self._bgr.reserve(3 * padded), self._probability.reserve(padded)
        flat = bgr.reshape(-1)
        for strip, start in enumerate(range(0, padded, STRIP_PIXELS)):
            stream, stop = self.streams[strip % 2], min(start + STRIP_PIXELS, padded)
            part = flat[3 * start : 3 * stop]
            staged[3 * start : 3 * start + len(part)] = part
            self._bgr.upload(stream, 3 * start, 3 * stop)
            self.launch(stream, start, stop, len(forests))
            self._probability.download(stream, start, stop)
        for stream in self.streams:
            stream.synchronize()
        return probability[:pixels].reshape(bgr.shape[:2])

    def launch(self, stream: Stream, start: int, stop: int, chosen: int) -> None:
        """Classify pixels that are on the card already."""
        bgr, probability = self._bgr.address(3 * start), self._probability.address(start)
        self._fuser.launch(stream, bgr, stop - start, self._choice.address(), chosen, probability)

    def _choose(self, forests: I32, weights: U32) -> None:
        chosen = forests.tobytes() + weights.tobytes()
        if chosen != self._chosen:
            pairs = self._choice.reserve(2 * len(forests))
            pairs[0::2], pairs[1::2] = forests, weights
            self._choice.upload(self.streams[0], 0, len(pairs))
            self.streams[0].synchronize()  # both streams read it
            self._chosen = chosen
