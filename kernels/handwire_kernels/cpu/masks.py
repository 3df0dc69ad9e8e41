"""Colour frames to masks, around the mask network. Twin of `cuda/masks.cu`."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from handwire_kernels.arrays import U8
from handwire_kernels.color_layout import ForestPool
from handwire_kernels.cores import cores
from handwire_kernels.cpu.color import TableKernel
from handwire_kernels.cpu.edges import refine
from handwire_kernels.cpu.light import hsv_histogram, nearest
from handwire_kernels.cpu.network import OnnxKernel, read_only
from handwire_kernels.jit import jit
from handwire_kernels.mask_layout import (
    ANSWERS,
    INPUT_CHANNELS,
    INPUT_HEIGHT,
    INPUT_WIDTH,
    SAMPLES,
    MaskMaps,
)
from handwire_kernels.network_layout import Network

u32, u64 = np.uint32, np.uint64
MAX_THREADS = 8


class FrameKernel:
    """The frames of a batch share the cores."""

    def __init__(self, network: Network, pool: ForestPool | None) -> None:
        self._network = OnnxKernel(_trimmed(network, INPUT_CHANNELS if pool else 3))
        self._forests = (pool, TableKernel(pool.tables)) if pool else None
        self._fusing = threading.Lock()
        self._threads = ThreadPoolExecutor(min(cores(), MAX_THREADS))

    def segment(self, frames: Sequence[U8]) -> Iterator[MaskMaps]:
        return self._threads.map(self._one, frames) if len(frames) > 1 else map(self._one, frames)

    def _one(self, frame: U8) -> MaskMaps:
        bgr = read_only(frame)
        shrunk = shrink(bgr)
        [[cells]] = self._network.run(self._with_hint(shrunk)[None])
        return refine(bgr.reshape(len(bgr), -1), shrunk, cells)

    def _with_hint(self, shrunk: U8) -> U8:
        if not self._forests:
            return shrunk
        pool, kernel = self._forests
        chosen = nearest(pool.histograms, hsv_histogram(shrunk), len(pool.weights))
        inputs = np.asarray(cv2.cvtColor(shrunk, cv2.COLOR_BGR2BGRA), np.uint8)
        with self._fusing:
            cv2.insertChannel(kernel.fuse(shrunk, chosen, pool.weights), inputs, 3)
        return inputs


def _trimmed(network: Network, inputs: int) -> Network:
    """Return the network without unused answers and, for 3 `inputs`, with the hint fixed at 0."""
    *layers, last = network.layers
    parts = [
        [filters[:, :inputs] if layer.source == 0 else filters, *rest]
        for layer, (filters, *rest) in zip(network.layers, network.layer_weights(), strict=True)
    ]
    if not last.added:
        last, parts[-1] = last._replace(channels=ANSWERS), [each[:ANSWERS] for each in parts[-1]]
    weights = np.concatenate([array.ravel() for part in parts for array in part])
    return replace(network, layers=(*layers, last), weights=weights, input_channels=inputs).check()


def shrink(bgr: U8) -> U8:
    """Return the frame as the mask network sees it: (INPUT_HEIGHT, INPUT_WIDTH, 3)."""
    return _shrink(read_only(bgr).reshape(len(bgr), -1))


@jit
def _shrink(rows: U8) -> U8:
    """`rows` is the frame, as (h, 3 * w). Unsigned indices skip Numba's wrap-around test."""
    height, width = rows.shape[0], rows.shape[1] // 3
    shrunk = np.empty((INPUT_HEIGHT, INPUT_WIDTH, 3), np.uint8)
    columns, sums = np.empty(SAMPLES * INPUT_WIDTH, np.uint32), np.empty(3 * width, np.uint16)
    for i in range(len(columns)):
        columns[i] = 3 * ((2 * i + 1) * width // (2 * len(columns)))
    for y in range(INPUT_HEIGHT):
        for i in range(len(sums)):  # whole rows, which vectorise
            total = u32(0)
            for sample in range(SAMPLES):
                row = (2 * (SAMPLES * y + sample) + 1) * height // (2 * SAMPLES * INPUT_HEIGHT)
                total += rows[u64(row), u64(i)]
            sums[u64(i)] = total
        for x in range(INPUT_WIDTH):
            blue = green = red = u32(SAMPLES**2 // 2)
            for sample in range(SAMPLES):
                at = u64(columns[u64(SAMPLES * x + sample)])
                blue, green, red = (
                    blue + sums[at],
                    green + sums[at + u64(1)],
                    red + sums[at + u64(2)],
                )
            shrunk[y, x, 0] = u32(blue) // u32(SAMPLES**2)
            shrunk[y, x, 1] = u32(green) // u32(SAMPLES**2)
            shrunk[y, x, 2] = u32(red) // u32(SAMPLES**2)
    return shrunk
